"""A table's checked columns: in memory, or open for queries."""
