"""From the scores of patches to the scores of an image (patch paper, section III-D).

The softmax comes after these (section III-E). Both give the same winner. Each takes scores of
shape (rows, columns, classes), gives shape (classes,), and can be traced to ONNX.
"""

from smallsight.pixels import Array


def category_independent(scores: Array) -> Array:
    """Equation 3: each class's best score, from whichever patch has it."""
    return scores.max(axis=0).max(axis=0)


def winner_directed(scores: Array) -> Array:
    """Equation 4: all the scores of the one patch that has the highest."""
    patches = scores.reshape(-1, scores.shape[-1])
    return patches[patches.max(axis=1).argmax(axis=0)]


AGGREGATIONS = {"independent": category_independent, "winner": winner_directed}
