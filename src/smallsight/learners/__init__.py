"""Learners: the ways in which a model is trained. Those that need torch are in training."""
