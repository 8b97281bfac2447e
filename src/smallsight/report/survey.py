"""The page of a survey. It holds nothing that tells whose mistake a picture is."""

from typing import Any

from smallsight.data.images import measure
from smallsight.evaluation.survey import ANSWERS, PICKS, SCALE
from smallsight.outputs import PathLike
from smallsight.pixels import shrink_to_fit, to_unit
from smallsight.plots import pictures
from smallsight.report.page import write_page

SIDE = 640


def write_survey(path: PathLike, key: dict[str, Any]) -> None:
    def shown(picture: dict[str, str]) -> tuple[str, str]:
        image = shrink_to_fit(measure(picture["path"], to_unit), SIDE)
        return pictures.picture_url(pictures.to_bytes(image)), picture["label"]

    questions = [(PICKS.get(q["kind"]), list(map(shown, q["pictures"]))) for q in key["questions"]]
    about = {"survey": key["survey"], "format": ANSWERS, "scale": SCALE}
    write_page(path, "survey.html", questions=questions, **about)
