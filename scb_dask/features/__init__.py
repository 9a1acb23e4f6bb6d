"""Sub-clip geometry, and the extractors that turn windows of a signal into features."""
