"""Candidates × folds to out-of-fold predictions, and the metrics and statistics that derive from them."""
