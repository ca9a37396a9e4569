"""Drawing from a network, given evidence."""
