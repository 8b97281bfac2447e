"""Matplotlib figures of results. They name the results' types for annotations only."""
