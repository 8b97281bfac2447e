"""What ``train`` and ``evaluate`` return."""

from typing import Self

from smallsight.evaluation.assessment import Assessment
from smallsight.outputs import PathLike
from smallsight.workflows.skipping import SkipLog


class Evaluation(Assessment):
    """A model and its honest score.

    Attributes
    ----------
    model
        It has ``predict``, ``predict_proba`` and ``save``.
    metrics
        With ``accuracy``, ``interval``, ``defect_auroc``, ``line_rates`` and ``confusion``.
    predictions
        The record of each image that was scored. ``table()`` has them as rows.
    warnings, skipped
        What may make the score too high, and the images that could not be used.
    """

    @classmethod
    def of(cls, assessment: Assessment, skipped: SkipLog) -> Self:
        result = cls(**vars(assessment) | {"skipped": skipped.messages})
        if result.skipped:
            note = f"{len(result.skipped):,} image(s) could not be used, and are left out."
            result.warnings.append(note)
        return result

    def __repr__(self) -> str:
        return "\n".join([self.metrics.verdict, *self.line_facts, *self.warnings, self.account])

    def save(self, path: PathLike) -> None:
        """Write the model as one ``.safetensors`` file."""
        self.model.save(path)

    def write_report(self, path: PathLike, credit: str = "") -> None:
        """Write one offline HTML page. ``credit`` names the images' source at its foot."""
        from smallsight.report.assessment import write_report

        write_report(path, self, credit)
