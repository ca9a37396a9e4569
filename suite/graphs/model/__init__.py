"""Networks as plain data: variables, states, tables and evidence."""
