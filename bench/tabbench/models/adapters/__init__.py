"""What makes a network, a booster or a scikit-learn estimator a `Model`."""
