"""A trained model: what it holds, its file, and the one way to apply it."""
