"""From the user's files to tokens, a vocabulary and sentences of ids."""
