"""Pretrained transformers, which embed a text as a whole. Only this package imports PyTorch."""
