"""`distilled` and `contrastive`: tables whose rows are averaged over a text."""
