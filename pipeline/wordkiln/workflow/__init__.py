"""Decides which stages run, runs them, and scores and publishes the result."""
