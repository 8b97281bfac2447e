"""The images whose predictions are stored beside each released model file."""

import numpy as np

import smallsight as ss


def probes():
    """Made of whole numbers alone, so that no library's version can change them."""
    y, x = np.mgrid[:70, :90]
    grey = (96 + (x * x + 3 * y * y + x * y) % 61).astype(np.uint8)
    spotted = np.where((abs(y - 30) < 5) & (abs(x - 60) < 5), grey // 3, grey)
    return [
        grey,
        spotted,
        np.dstack([grey, spotted, grey[::-1]]),
        (100 + x // 4 + y % 5).astype("u1"),
    ]


def record(model):
    images = probes() if model.has_patches else []
    curves = [ss.explain(model, image).confidence.tolist() for image in images]
    labels, chances = model.predict(probes()).tolist(), model.predict_proba(probes()).tolist()
    return {"labels": labels, "probabilities": chances, "curves": curves}
