"""ELPV: electroluminescence images of solar cells (Buerhop-Lutz et al. 2018; CC BY-NC-SA 4.0)."""

from importlib.resources import files

from smallsight.data.dataset import Dataset
from smallsight.errors import require_extra

CREDIT = "Images: ELPV, by Buerhop-Lutz et al. (2018) and Deitsch et al. (2019), CC BY-NC-SA 4.0."


def read_elpv() -> Dataset:
    """All 2,624 cells. One is defective where its annotated probability is above one half."""
    require_extra("elpv_dataset", "demo", "the demo")
    root = files("elpv_dataset") / "data"
    rows = [line.split() for line in (root / "labels.csv").read_text().splitlines()]
    return Dataset(
        [str(root / row[0]) for row in rows],
        ["defective" if float(row[1]) > 0.5 else "functional" for row in rows],
        [""] * len(rows),
        [""] * len(rows),
    )
