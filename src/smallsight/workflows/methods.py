"""From the options to a learner. Each is imported only when it is wanted."""

from dataclasses import dataclass, replace

from smallsight.errors import InputError, require_extra
from smallsight.learners.base import Learner
from smallsight.learners.examples import Examples
from smallsight.learners.fractal import FractalLearner
from smallsight.learners.options import Options, are_small


@dataclass(frozen=True)
class Method:
    """The learner that some options ask for.

    Making one checks the options and the weights, so that a mistake is reported before any image
    is read. Only ``--method patch`` has to see the images first.
    """

    options: Options
    learner: Learner | None

    @classmethod
    def of(cls, options: Options) -> Method:
        goes_by_size = options.method == "patch" and options.scorer is None
        waits = goes_by_size and not options.asks_for_torch and options.weights is None
        return cls(options, None if waits else _learner(options))

    def learner_for(self, examples: Examples) -> Learner:
        options = self.options
        is_default = options.method in ("auto", "patch") and not options.asks_for_torch
        if not (examples.knows_defects or is_default):
            raise InputError(
                f"all images are of the class {str(examples.classes[0])!r}, and this method needs "
                "two classes or more; the default one learns from good parts alone"
            )
        if self.learner is not None:
            return self.learner
        scorer = "one-pass" if are_small(examples.shapes) and examples.knows_defects else "photo"
        return _learner(replace(self.options, scorer=scorer))


def _learner(options: Options) -> Learner:
    if options.method == "fractal" and options.recipe == "paper":
        from smallsight.learners.zfrac_net import ZFracNetLearner

        return ZFracNetLearner(options)
    if options.method == "fractal":
        return FractalLearner(options)
    if options.method == "cnn":
        require_extra("torch", "torch", "the cnn method")
        from smallsight.training.cnn_learner import CNNLearner

        return CNNLearner(options)
    if not options.asks_for_torch:
        from smallsight.learners.inspection import InspectionLearner

        return InspectionLearner(options)
    require_extra("torch", "torch", "a patch network")
    from smallsight.learners.blend import BlendLearner
    from smallsight.training.patch_learner import PatchLearner

    patches = PatchLearner(options)
    return patches if options.method == "patch" else BlendLearner(patches, FractalLearner(options))
