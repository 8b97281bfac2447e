"""The fractal paper's rule for when to stop training."""

import numpy as np

PATIENCE = 3  # epochs without a better validation loss


class EarlyStopping:
    def __init__(self) -> None:
        self.losses: list[float] = []

    def record(self, loss: float) -> None:
        """Note the validation loss of the epoch that has just ended."""
        self.losses.append(loss)

    @property
    def epochs_since_best(self) -> int:
        return len(self.losses) - 1 - int(np.argmin(self.losses))

    @property
    def is_best(self) -> bool:
        return self.epochs_since_best == 0

    @property
    def should_stop(self) -> bool:
        return self.epochs_since_best >= PATIENCE
