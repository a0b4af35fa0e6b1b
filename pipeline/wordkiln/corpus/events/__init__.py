"""Reads tables with a row for each event, and puts the events in order."""
