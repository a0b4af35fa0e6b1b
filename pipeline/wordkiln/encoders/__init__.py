"""Models that give a token a vector in its context: transformers, and `elmo` versions."""
