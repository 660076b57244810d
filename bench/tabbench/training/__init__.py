"""The one loop for neural models, and the early stopping that boosters share with it."""
