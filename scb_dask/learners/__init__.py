"""Classifiers and regressors that end as plain arrays. They know rows and labels, and nothing of clips or oracles.

Fitting uses scikit-learn and SciPy, which are imported where they are used, so that a grid can be validated without
their import time. Prediction needs only numpy.
"""
