"""The features, inference and training of conditional random fields."""
