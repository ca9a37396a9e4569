"""Where a live bandit keeps its state and its choices: in memory, or in a SQLite store."""
