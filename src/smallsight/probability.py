"""From scores to probabilities. Each function works along the last axis, and can be traced."""

import numpy as np

from smallsight.pixels import Array


def softmax(scores: Array) -> Array:
    powers = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def log_sum_exp(scores: Array) -> Array:
    """The log of the sum of the exponentials, without overflow. The last axis is dropped."""
    greatest = scores.max(axis=-1)
    return greatest + np.log(np.exp(scores - greatest[..., None]).sum(axis=-1))


def sigmoid(log_odds: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(log_odds / 2)


def logit(probability: float) -> float:
    """The log-odds of a probability. Those of 0 and 1 are large, and finite."""
    bounded = np.clip(probability, 1e-300, 1 - 1e-16)
    return float(np.log(bounded) - np.log1p(-bounded))
