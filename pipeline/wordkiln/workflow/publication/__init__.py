"""Changes which versions an output folder holds, and which one is current."""
