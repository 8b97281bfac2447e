"""The sentences of a result's first screen, for the terminal, the report and ``repr`` alike."""

import os
from collections import Counter
from collections.abc import Sequence
from datetime import date
from pathlib import Path

import smallsight
from smallsight.data.labels import UNKNOWN
from smallsight.evaluation.metrics import Metrics
from smallsight.model.model import Model
from smallsight.model.prediction import Prediction
from smallsight.outputs import PathLike


def counted(count: int, noun: str) -> str:
    """A number with its noun.

    Examples
    --------
    >>> counted(1, "part"), counted(1200, "part")
    ('1 part', '1,200 parts')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def headline(scores: Metrics) -> str:
    """The escapes and false rejects in parts, or the verdict where no class is normal."""
    if scores.normal is None:
        return scores.verdict
    escapes, rejects = scores.escapes, scores.false_rejects
    results, gaps = [], []
    if escapes is None:
        gaps.append(" There were no defects to score on, so escapes are not measured.")
    else:
        results.append(
            f"{escapes.parts:,} of {counted(escapes.of_parts, 'defective part')} escaped"
        )
    if rejects is None:
        gaps.append(" There were no good parts to score on, so false rejects are not measured.")
    else:
        # Every part may have a defect on some side, and then only images can be good.
        count, total, unit = rejects.parts, rejects.of_parts, "good part"
        if not total:
            count, total, unit = rejects.images, rejects.of_images, "good image"
        verb = "was" if 1 in (count, total) else "were"
        results.append(f"{count:,} of {counted(total, unit)} {verb} falsely rejected")
    return ", and ".join(results) + "." + "".join(gaps)


def error_facts(scores: Metrics) -> list[str]:
    """The rates of escapes and false rejects with their intervals, in images and in parts."""
    has_repeats = scores.objects < len(scores.labels)
    kinds = (
        ("Defects missed", "miss_rate", scores.escapes),
        ("Good parts rejected", "false_reject_rate", scores.false_rejects),
    )
    facts = []
    for title, key, count in kinds:
        if count is None:
            continue
        interval = scores.line_rates[key].interval
        shares = [_share(count.images, count.of_images, "image", interval)]
        if has_repeats and count.part_interval:
            shares.append(_share(count.parts, count.of_parts, "part", count.part_interval))
        facts.append(f"{title}: {', and '.join(shares)}.")
    if facts and has_repeats:
        facts.append(
            "A part with several images counts as defective, or as rejected, if any of them is. "
            "If the line takes one image of each part, go by the images."
        )
    return facts


def _share(count: int, total: int, unit: str, interval: tuple[float, float]) -> str:
    low, high = interval
    return f"{count / total:.1%} of {counted(total, unit)} (95% interval {low:.1%} to {high:.1%})"


def unseen_facts(scores: Metrics) -> list[str]:
    """The miss rate of each kind of defect that the model was not trained on."""
    unseen = {scores.classes[index] for index in scores.unseen}
    return [
        f"Missed of '{each.name}', a kind that the model was not trained on: "
        f"{each.miss_rate:.1%} of {counted(each.images, 'image')}."
        for each in scores.per_class
        if each.name in unseen and each.miss_rate is not None
    ]


def unknown_reasons(records: Sequence[Prediction]) -> dict[str, int]:
    """How many images are ``unknown`` for each reason, the commonest first."""
    return dict(Counter(each.reason for each in records if each.reason).most_common())


def unknown_facts(records: Sequence[Prediction]) -> list[str]:
    """A sentence for each reason for which images are ``unknown``."""
    return [
        f"Answered '{UNKNOWN}' for {counted(count, 'image')}: {reason}."
        for reason, count in unknown_reasons(records).items()
    ]


def threshold_facts(model: Model) -> list[str]:
    """The threshold, if one has been set, with enough digits to tell it from 0% and 100%."""
    threshold = model.decision.threshold
    if threshold is None:
        return []
    margin = min(threshold, 1 - threshold)
    digits = next((digits for digits in range(1, 14) if margin >= 10 ** -(digits + 1)), 1)
    return [f"A part is rejected where its chance of a defect is {threshold:.{digits}%} or more."]


def provenance(
    model: Model, model_name: str, data_name: str, size: str, day: date
) -> dict[str, str]:
    """The lines "Data", "Model" and "Scored". What is not known is left out.

    Parameters
    ----------
    model_name, data_name
        What to call the model's file and the images. Either may be empty.
    size
        How many images there are, in words.
    day
        When they were scored.
    """
    about_model = [model_name, f"of the kind '{model.kind}'"]
    if trained_on := model.history.get("trained_on"):
        version = model.history.get("version")
        about_model.append(
            f"trained {trained_on}" + (f" by smallsight {version}" if version else "")
        )
    return {
        "Data": ", ".join(filter(None, [data_name, size])),
        "Model": ", ".join(filter(None, about_model)),
        "Scored": f"{day.isoformat()} by smallsight {smallsight.__version__}",
    }


def source_name(source: PathLike) -> str:
    """A folder's name, or a file's with its folder's, since many tables are called test.csv."""
    path = Path(os.path.abspath(source))  # noqa: PTH100 (it resolves "..", and keeps links' names)
    return path.name if path.is_dir() else Path(path.parent.name, path.name).as_posix()
