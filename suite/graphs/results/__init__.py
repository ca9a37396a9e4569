"""What questions to a network return. Each has a table, a plot and a report."""
