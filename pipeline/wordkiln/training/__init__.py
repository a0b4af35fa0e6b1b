"""The one trainer: rounds of local SGD on replicas, merged into checkpoints."""
