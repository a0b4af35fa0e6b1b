"""The stages from text to word ids, which all models share."""
