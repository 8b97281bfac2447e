"""A blind survey of how obvious models' mistakes are to people (fractal paper, section 4.3).

The page knows its pictures by number only. The key, which stays with whoever runs the survey, says
whose mistake each is.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, cycle, islice
from pathlib import Path
from typing import Any

import numpy as np

from smallsight.errors import InputError, require_whole
from smallsight.evaluation.comparison import Comparison
from smallsight.evaluation.metrics import wilson_interval

KEY, ANSWERS = "smallsight-survey-key", "smallsight-survey-answers"
PICKS = {"pair": 1, "six": 3}  # of twice as many pictures, half from each of two models
LARGEST_FILE = 1 << 22


def make_key(comparison: Comparison, questions: int, seed: int) -> dict[str, Any]:
    """Each question sets mistakes that only one model made beside those of another.

    No object is shown twice. A question keeps to one class where it can, since some classes are
    harder for people too.
    """
    require_whole("questions", questions, 1)
    require_whole("seed", seed, 0)
    if len(comparison.entrants) < 2:
        raise InputError("a survey compares the mistakes of two models or more; got one")
    random, data, made = np.random.default_rng(seed), comparison.data, []
    labels, groups = comparison.best.scores.labels, comparison.best.scores.groups
    used: list[int] = []
    pairs = list(combinations(comparison.entrants, 2))
    for number, (a, b) in enumerate(islice(cycle(pairs), questions * len(pairs))):
        sides = [a.scores.hits < b.scores.hits, b.scores.hits < a.scores.hits]
        among = [labels == label for label in random.permutation(labels.max() + 1)] + [labels >= 0]
        for kind in ("six", "pair") if number // len(pairs) % 3 == 1 else ("pair",):
            free = ~np.isin(groups, groups[used])
            draws = (
                _draw([s & m & free for s in sides], groups, PICKS[kind], random) for m in among
            )
            if chosen := next(filter(None, draws), None):
                used += chosen
                owners = [a.name] * PICKS[kind] + [b.name] * PICKS[kind]
                pictures = [
                    {
                        "path": data.paths[chosen[i]],
                        "label": data.labels[chosen[i]],
                        "model": owners[i],
                    }
                    for i in random.permutation(len(chosen))
                ]
                made.append({"kind": kind, "pictures": pictures})
                break
    if not made:
        raise InputError("no two of the models each make a mistake that the other does not")
    made = [made[index] for index in random.permutation(min(len(made), questions))]
    name = hashlib.sha256(json.dumps(made).encode()).hexdigest()[:12]
    return {"format": KEY, "survey": name, "questions": made}


def _draw(sides: Sequence[Any], groups: Any, count: int, random: np.random.Generator) -> list[int]:
    chosen: list[int] = []
    for side in sides:
        members = random.permutation(np.flatnonzero(side & ~np.isin(groups, groups[chosen])))
        distinct = members[np.sort(np.unique(groups[members], return_index=True)[1])]
        if len(distinct) < count:
            return []
        chosen += distinct[:count].tolist()
    return chosen


@dataclass(frozen=True)
class Tally:
    """For one model and kind of question: how often a picture picked as harder was its mistake."""

    model: str
    kind: str
    picks: int
    share: float
    interval: tuple[float, float]
    """95%, with each respondent as one group."""


def tally(files: Sequence[Path]) -> tuple[int, list[Tally]]:
    """From a key and answer files, in any order. Gives the number of respondents too."""
    contents = {file: _read(file) for file in files}
    keys = [each for each in contents.values() if each["format"] == KEY]
    if len(keys) != 1:
        raise InputError("name one key with the answers: the .key.json that 'survey make' wrote")
    picks: dict[tuple[str, str], list[tuple[bool, int]]] = {}
    respondents: dict[str, dict[str, Any]] = {}
    for file, each in contents.items():
        if each["survey"] != keys[0]["survey"]:
            raise InputError(f"{file} answers another survey than the key's")
        if each["format"] == ANSWERS:  # a copy of a file, or a second saving, counts once
            respondents[str(each.get("respondent", file))] = each | {"file": file}
    if not respondents:
        raise InputError("there is no answer file; name those that the survey page has saved")
    for person, each in enumerate(respondents.values()):
        try:
            for question, answer in zip(keys[0]["questions"], each["answers"], strict=True):
                owners = dict(enumerate(picture["model"] for picture in question["pictures"]))
                if sorted(Counter(answer).values()) != [1] * PICKS[question["kind"]]:
                    raise ValueError("the wrong number of pictures is picked")
                for model in dict.fromkeys(owners.values()):
                    own = [(owners[index] == model, person) for index in answer]
                    picks.setdefault((model, question["kind"]), []).extend(own)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{each['file']} does not fit the key's questions") from error
    rows = []
    for (model, kind), own in sorted(picks.items()):
        hits, people = map(np.array, zip(*own, strict=True))
        rows.append(Tally(model, kind, len(own), float(hits.mean()), wilson_interval(hits, people)))
    return len(respondents), rows


def _read(file: Path) -> dict[str, Any]:
    try:
        content = json.loads(file.read_bytes()) if file.stat().st_size <= LARGEST_FILE else None
    except (ValueError, RecursionError):
        content = None
    if not isinstance(content, dict) or content.get("format") not in (KEY, ANSWERS):
        raise InputError(f"{file} is neither a survey's key nor a file of its answers")
    return {"survey": None} | content
