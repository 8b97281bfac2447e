"""The report of a training or an evaluation."""

from matplotlib.figure import Figure

from smallsight.evaluation.assessment import Assessment
from smallsight.evaluation.exhibits import typical_examples
from smallsight.evaluation.metrics import Metrics
from smallsight.outputs import PathLike
from smallsight.patches.study import Study
from smallsight.plots.style import GREY, caption, chart_style, chart_url
from smallsight.report import study as figures
from smallsight.report.explanation import card
from smallsight.report.page import without_folders, write_page
from smallsight.report.review import labelled_review

MOST_CURVES = 10


def write_report(path: PathLike, assessment: Assessment, credit: str = "") -> None:
    """Write one offline page: the result, the threshold's slider, the gallery and the scores.

    ``credit`` names the images' source at the foot of the page.
    """
    with chart_style():
        roc = chart_url(roc_chart(assessment.metrics)) if assessment.metrics.curves else None
        charts = _study_charts(assessment.study) if assessment.study else []
    write_page(
        path,
        "assessment.html",
        assessment=assessment,
        scores=assessment.metrics,
        roc=roc,
        review=labelled_review(assessment),
        skipped=[without_folders(message) for message in assessment.skipped],
        examples=[card(each, number) for number, each in enumerate(typical_examples(assessment))],
        study_charts=charts,
        credit=credit,
    )


def _study_charts(study: Study) -> list[tuple[str, str, str]]:
    """The title, a line of help and the picture of each."""
    whole = [("All images", study)]
    charts = [
        (
            "Accuracy against patch size (figure 7)",
            "How often the best single patch of each size gives the right class.",
            figures.accuracy_chart(whole),
        ),
        (
            "Best scores (figure 3)",
            "The mean and one deviation; thin lines are classes. Where false scores vary little, "
            "their means can stand in for them when one patch is judged. Each size has its own "
            "arbitrary zero.",
            figures.score_chart(study),
        ),
    ]
    if not study.is_dense:  # the rest needs the paper's fine steps of size
        return [("Accuracy against patch size", charts[0][1], chart_url(charts[0][2]))]
    if len(study.sizes) > 1:
        charts += [
            (
                "Confidence curves (figure 4)",
                "An image's maximal drop is its largest fall in confidence from one size to the "
                "next. These are the extremes of each class.",
                figures.curve_chart(study),
            ),
            (
                "Maximal drops (figure 5)",
                "Large drops mean that recognition is lost suddenly as the patch shrinks.",
                figures.drop_chart(whole),
            ),
            (
                "Where the drop comes (figure 6)",
                "The size is the larger of the two between which confidence falls most.",
                figures.drop_size_chart(study),
            ),
            (
                "cMIRCs (figure 9)",
                f"A patch counts as recognizable above a confidence of {study.q:g}.",
                figures.cmirc_chart(study),
            ),
        ]
    return [(title, hint, chart_url(figure)) for title, hint, figure in charts]


def roc_chart(scores: Metrics) -> Figure:
    """The weakest classes' curves; of two classes, that of the rarer."""
    shown = [each for each in scores.per_class if each.auroc is not None]
    if len(scores.classes) == 2:
        shown = [min(shown, key=lambda each: each.images)]
    figure = Figure((4.8, 4.2))
    axes = figure.subplots()
    axes.plot([0, 100], [0, 100], ":", color=GREY)
    for each in sorted(shown, key=lambda each: each.auroc or 0)[:MOST_CURVES]:
        false, true = scores.curves[each.name]
        axes.plot(100 * false, 100 * true, label=f"{caption(each.name)} ({each.auroc:.3f})")
    axes.set(xlabel="Other images wrongly flagged (%)", ylabel="Images of the class found (%)")
    axes.legend(loc="lower right", title="Class (AUROC)")
    return figure
