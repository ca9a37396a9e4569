"""Rules for choosing arms."""
