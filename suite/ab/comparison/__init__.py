"""Arms and segments compared with the control."""
