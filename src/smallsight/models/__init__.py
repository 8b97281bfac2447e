"""The classifiers, how they learn, and the model file."""
