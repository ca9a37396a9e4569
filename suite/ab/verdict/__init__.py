"""From the comparison to a decision."""
