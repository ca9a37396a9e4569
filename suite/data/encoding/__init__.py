"""The one encoder: which spellings are one label, what kind each column is, and its codes."""
