"""Everything that touches Stable-Baselines3, and the torch beneath it."""
