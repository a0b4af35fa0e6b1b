"""Models that compute a text's vector from its tokens in context, such as transformers."""
