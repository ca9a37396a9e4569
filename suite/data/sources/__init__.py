"""Each kind of table, as a header and Arrow batches."""
