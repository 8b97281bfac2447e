"""Figures and offline HTML pages, drawn from result objects."""
