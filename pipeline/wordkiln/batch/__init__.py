"""The batch jobs, which apply stored vectors to a whole table."""
