"""What ``train`` and ``evaluate`` return."""

import os
from pathlib import Path
from typing import Any, Self

from smallsight.evaluation.assessment import Assessment
from smallsight.evaluation.summary import source_name
from smallsight.outputs import PathLike
from smallsight.text import printable
from smallsight.workflows.skipping import SkipLog


class Evaluation(Assessment):
    """A model and its honest score.

    Attributes
    ----------
    model
        It has ``predict``, ``predict_proba`` and ``save``.
    metrics
        With ``accuracy``, ``interval``, ``defect_auroc``, ``line_rates``, ``escapes``,
        ``false_rejects`` and ``confusion``.
    predictions
        The record of each image that was scored. ``table()`` has them as rows.
    warnings, skipped
        What may make the score too high, and the images that could not be used.
    """

    @classmethod
    def of(cls, assessment: Assessment, skipped: SkipLog) -> Self:
        """An assessment, with the images that were skipped on the way to it."""
        result = cls(**vars(assessment))
        result.skipped = skipped.messages
        if result.skipped:
            note = f"{len(result.skipped):,} image(s) could not be used, and are left out."
            result.warnings.append(note)
        return result

    def __repr__(self) -> str:
        results = dict.fromkeys([self.headline, *self.line_facts, self.metrics.verdict])
        about = [f"{name}: {text}" for name, text in self.provenance.items()]
        return "\n".join(map(printable, [*results, *self.warnings, *about, self.account]))

    def name_sources(self, data: Any, model: Any = None) -> None:
        """Set ``data_name`` and ``model_name`` from whichever of these arguments are paths."""
        sources = data if isinstance(data, list | tuple) else [data]
        paths = [each for each in sources if isinstance(each, str | os.PathLike)]
        self.data_name = " + ".join(map(source_name, paths))
        if isinstance(model, str | os.PathLike):
            self.model_name = Path(model).name

    def save(self, path: PathLike) -> None:
        """Write the model as one ``.safetensors`` file, which later summaries then name."""
        self.model.save(path)
        self.model_name = Path(path).name

    def write_report(self, path: PathLike, credit: str = "") -> None:
        """Write one offline HTML page. ``credit`` names the images' source at its foot."""
        from smallsight.report.assessment import write_report

        write_report(path, self, credit)
