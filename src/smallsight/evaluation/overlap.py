"""Whether test images were, in effect, seen in training."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from smallsight.data.fingerprint import Fingerprint
from smallsight.data.images import Source
from smallsight.data.repeats import resemble
from smallsight.pixels import Array

# Parts made to one design give some chance look-alikes in any honest test set.
CHANCE_SHARE = 0.2


@dataclass(frozen=True)
class Overlap:
    """Masks over the test images; each image is in at most one."""

    identical: Array
    same_group: Array
    alike: Array

    @property
    def mask(self) -> Array:
        return self.identical | self.same_group | self.alike

    def warning(self, rest: Array) -> str:
        """``rest`` says which of the other test images the model got right."""
        kinds = {
            "are identical to training images": self.identical,
            "share a group with training images": self.same_group,
            "look like copies or repeated shots of training images": self.alike,
        }
        counts = ", ".join(f"{mask.sum():,} {kind}" for kind, mask in kinds.items() if mask.any())
        remedy = f" On the other {len(rest):,}, accuracy is {rest.mean():.1%}." if len(rest) else ""
        return (
            "The test data overlaps the training data, so the score may be too high: "
            f"of {len(self.mask):,} test images, {counts}.{remedy}"
        )


def find_overlap(
    trained: Sequence[Fingerprint],
    trained_groups: Sequence[str],
    test: Sequence[Fingerprint],
    test_groups: Sequence[str],
    trained_sources: Sequence[Source] | None = None,
    test_sources: Sequence[Source] | None = None,
) -> Overlap:
    """Looks count only where some image has no named group."""
    digests, names = {each.digest for each in trained}, set(trained_groups) - {""}
    identical = np.array([each.digest in digests for each in test])
    same_group = np.array([name in names for name in test_groups]) & ~identical
    alike = np.zeros(len(test), bool)
    if not (all(trained_groups) and all(test_groups)):
        copies, shots = resemble(test, trained)
        alike = (copies | shots & (shots.mean() >= CHANCE_SHARE)) & ~(identical | same_group)
    return Overlap(identical, same_group, alike)
