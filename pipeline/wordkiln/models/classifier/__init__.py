"""Text classifiers: the model that trains them, and what predicts with them and fastText's."""
