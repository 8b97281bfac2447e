"""Training with what a production line asks for: a normal class, and a threshold."""

import time
from dataclasses import replace

import numpy as np

from smallsight.errors import InputError
from smallsight.models.base import Examples, Fit, Learner
from smallsight.models.policy import Policy, Target
from smallsight.probability import softmax

PARTS = (6, 4, 3)  # one of so many validates: as few images as will do


def fit(learner: Learner, examples: Examples, target: Target | None = None) -> Fit:
    """Train, and give the model its policy. Too little data for the target is refused first."""
    if target is not None:
        examples = _with_enough_validation(learner, examples, target)
    start = time.perf_counter() - examples.seconds_each * len(examples)
    result, threshold = learner.fit(examples), None
    result.model.training_seconds = round(time.perf_counter() - start, 1)
    if target is not None:
        suspicion = 1 - softmax(result.logits.astype(float))[:, examples.normal]
        threshold = target.threshold(suspicion, examples.labels[result.held] != examples.normal)
    result.model.policy = Policy(examples.normal, threshold)
    result.model.white = examples.white
    return result


def _with_enough_validation(learner: Learner, examples: Examples, target: Target) -> Examples:
    if examples.normal is None:
        raise InputError(f"a {target.kind} rate needs a normal class; name it with --normal")
    concerned = target.concerns(examples.labels != examples.normal)
    for parts in PARTS:
        examples = replace(examples, parts=parts)
        count = len(np.unique(examples.groups[concerned & learner.validation(examples)]))
        if count >= target.needed:
            return examples
    kind = "defects" if target.kind == "miss" else "good parts"
    looser = f", or ask for {np.ceil(100 / (count + 1)) / 100:g} or more" if count > 1 else ""
    raise InputError(
        f"too few {kind} to set a {target.kind} rate of {target.rate:g}: it takes {target.needed} "
        f"distinct ones kept out of training, and {count} can be spared; add more{looser}"
    )
