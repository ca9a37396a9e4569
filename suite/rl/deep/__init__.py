"""Training a deep learner. Only ``_sb3`` imports torch, so a trained run loads and acts without it."""
