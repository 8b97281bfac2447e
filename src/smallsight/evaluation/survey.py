"""A blind survey of how obvious models' mistakes are to people (fractal paper, section 4.3).

The page knows its pictures by number only. The key, which stays with whoever runs the survey, says
whose mistake each is.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, cycle, islice
from pathlib import Path
from typing import Any

import numpy as np

from smallsight.errors import InputError, require_whole
from smallsight.evaluation.comparison import Comparison, Entrant
from smallsight.evaluation.metrics import wilson_interval
from smallsight.pixels import Array

KEY, ANSWERS = "smallsight-survey-key", "smallsight-survey-answers"
PICKS = {"pair": 1, "six": 3}  # of twice as many pictures, half from each of two models
RATING = "rating"  # the kind of question that shows one picture
SCALE = ("Extremely easy", "Easy", "Neither", "Hard", "Extremely hard")
LARGEST_FILE = 1 << 22


type Question = dict[str, Any]


def make_key(comparison: Comparison, questions: int, seed: int) -> dict[str, Any]:
    """Choose up to so many questions. No object is shown twice.

    Two thirds set the mistakes of two models side by side. The rest, or more where there are too
    few such mistakes, each ask how easy one mistake is.
    """
    require_whole("questions", questions, 1)
    require_whole("seed", seed, 0)
    pool = _Mistakes(comparison, np.random.default_rng(seed))
    comparing = list(islice(pool.comparisons(questions), questions - questions // 3))
    rating = list(islice(pool.ratings(questions), questions - len(comparing)))
    if not comparing and not rating:
        raise InputError("no model makes a mistake on these images, so there is nothing to ask")
    made = [part[i] for part in (comparing, rating) for i in pool.random.permutation(len(part))]
    name = hashlib.sha256(json.dumps(made).encode()).hexdigest()[:12]
    return {"format": KEY, "survey": name, "questions": made}


class _Mistakes:
    """Draws questions from the models' mistakes, and remembers the objects that it has shown."""

    def __init__(self, comparison: Comparison, random: np.random.Generator) -> None:
        self.entrants, self.data, self.random = comparison.entrants, comparison.data, random
        self.labels, self.groups = comparison.best.scores.labels, comparison.best.scores.groups
        self.shown: list[int] = []

    def comparisons(self, rounds: int) -> Iterator[Question]:
        """Questions on mistakes that one of two models made, and the other did not."""
        for number in range(rounds):
            kinds = ("six", "pair") if number % 3 == 1 else ("pair",)
            for first, second in combinations(self.entrants, 2):
                attempts = (self._comparison(kind, first, second) for kind in kinds)
                yield from islice(filter(None, attempts), 1)

    def ratings(self, rounds: int) -> Iterator[Question]:
        """Questions on one mistake each, from the models in turn."""
        for entrant in islice(cycle(self.entrants), rounds * len(self.entrants)):
            if chosen := self._draw([entrant.scores.hits == 0], 1):
                yield self._question(RATING, chosen, [entrant.name])

    def _comparison(self, kind: str, first: Entrant, second: Entrant) -> Question | None:
        """It keeps to one class where it can, since some classes are harder for people too."""
        sides = [first.scores.hits < second.scores.hits, second.scores.hits < first.scores.hits]
        classes = [self.labels == each for each in self.random.permutation(self.labels.max() + 1)]
        for among in (*classes, True):
            if chosen := self._draw([side & among for side in sides], PICKS[kind]):
                owners = [first.name] * PICKS[kind] + [second.name] * PICKS[kind]
                return self._question(kind, chosen, owners)
        return None

    def _draw(self, sides: Sequence[Array], count: int) -> list[int]:
        """So many images from each mask, all of new objects; or none if there are too few."""
        chosen: list[int] = []
        for side in sides:
            is_new = ~np.isin(self.groups, self.groups[[*self.shown, *chosen]])
            members = self.random.permutation(np.flatnonzero(side & is_new))
            first_of_each = np.sort(np.unique(self.groups[members], return_index=True)[1])
            if len(first_of_each) < count:
                return []
            chosen += members[first_of_each[:count]].tolist()
        return chosen

    def _question(self, kind: str, chosen: list[int], owners: list[str]) -> Question:
        self.shown += chosen
        pictures = [
            {"path": self.data.paths[index], "label": self.data.labels[index], "model": owner}
            for index, owner in zip(chosen, owners, strict=True)
        ]
        order = self.random.permutation(len(pictures))
        return {"kind": kind, "pictures": [pictures[place] for place in order]}


@dataclass(frozen=True)
class Tally:
    """For one model and kind of question: how often a picture picked as harder was its mistake."""

    model: str
    kind: str
    picks: int
    share: float
    interval: tuple[float, float]
    """95%, with each respondent as one group."""


@dataclass(frozen=True)
class Rating:
    """The shares of one model's mistakes that people found easy to judge."""

    model: str
    ratings: int
    easy: float
    """This includes the extremely easy."""
    interval: tuple[float, float]
    """95% of ``easy``, with each respondent as one group."""
    extremely_easy: float


def tally(files: Sequence[Path]) -> tuple[int, list[Tally], list[Rating]]:
    """From a key and answer files, in any order. Gives the number of respondents too."""
    key, respondents = _key_and_answers(files)
    votes: dict[tuple[str, str], list[tuple[int, int]]] = {}
    for person, each in enumerate(respondents):
        try:
            for question, answer in zip(key["questions"], each["answers"], strict=True):
                for model, vote in _votes(question, answer):
                    votes.setdefault((model, question["kind"]), []).append((vote, person))
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{each['file']} does not fit the key's questions") from error
    tallies, ratings = [], []
    for (model, kind), own in sorted(votes.items()):
        values, people = np.array(own).T
        hits = values <= SCALE.index("Easy") if kind == RATING else values == 1
        figures = len(own), float(hits.mean()), wilson_interval(hits, people)
        if kind == RATING:
            ratings.append(Rating(model, *figures, float(np.mean(values == 0))))
        else:
            tallies.append(Tally(model, kind, *figures))
    return len(respondents), tallies, ratings


def _votes(question: Question, answer: list[int]) -> list[tuple[str, int]]:
    """Models, each with a place on ``SCALE``, or with 1 if a picked picture is its own, else 0."""
    owners = dict(enumerate(picture["model"] for picture in question["pictures"]))
    if question["kind"] == RATING:
        (place,) = answer
        return [(owners[0], range(len(SCALE)).index(place))]
    if sorted(Counter(answer).values()) != [1] * PICKS[question["kind"]]:
        raise ValueError("the wrong number of pictures is picked")
    models = set(owners.values())
    return [(model, int(owners[index] == model)) for model in models for index in answer]


def _key_and_answers(files: Sequence[Path]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    contents = {file: _read(file) for file in files}
    keys = [each for each in contents.values() if each["format"] == KEY]
    if len(keys) != 1:
        raise InputError("name one key with the answers: the .key.json that 'survey make' wrote")
    respondents = {}
    for file, each in contents.items():
        if each["survey"] != keys[0]["survey"]:
            raise InputError(f"{file} answers another survey than the key's")
        if each["format"] == ANSWERS:  # a copy of a file, or a second saving, counts once
            respondents[str(each.get("respondent", file))] = each | {"file": file}
    if not respondents:
        raise InputError("there is no answer file; name those that the survey page has saved")
    return keys[0], list(respondents.values())


def _read(file: Path) -> dict[str, Any]:
    try:
        content = json.loads(file.read_bytes()) if file.stat().st_size <= LARGEST_FILE else None
    except ValueError, RecursionError:
        content = None
    if not isinstance(content, dict) or content.get("format") not in (KEY, ANSWERS):
        raise InputError(f"{file} is neither a survey's key nor a file of its answers")
    return {"survey": None} | content
