"""GloVe and the baselines, which are made from the co-occurrence matrix."""
