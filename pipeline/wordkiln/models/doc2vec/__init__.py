"""doc2vec, which also learns a vector for each document."""
