"""Heads: from a backbone's features to scores."""
