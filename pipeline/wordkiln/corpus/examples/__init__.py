"""How the examples that models train on are stored, and the plainest of them: lines of word ids."""
