"""Sub-clip Classification Boosting: selection, sub-classifiers, emotion strength, oracles and the estimator."""
