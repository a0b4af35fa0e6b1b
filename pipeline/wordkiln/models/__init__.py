"""One folder for each family of models. `wordkiln/families.py` lists them."""
