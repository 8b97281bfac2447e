"""Features or activations that the user has already computed, with one row for each image."""

from collections.abc import Mapping
from typing import Any

from smallsight.errors import InputError
from smallsight.pixels import Array
from smallsight.probing.sample import Sample, require_enough
from smallsight.similarity.collector import Grams
from smallsight.similarity.gram import Gram, as_matrix


def precomputed_grams(tables: Mapping[Any, Any], sample: Sample | None) -> Grams:
    """The exact Gram matrix of each named array, tensor or data frame."""
    if not tables:
        raise InputError("the dictionary of precomputed values is empty")
    count = None if sample is None else len(sample)
    grams = {}
    for name, table in tables.items():
        rows = precomputed_rows(str(name), table, sample)
        count = count or len(rows)
        if len(rows) != count:
            raise InputError(f"{name} has {len(rows)} rows, and the others have {count}")
        grams[str(name)] = Gram.of(rows)
    return Grams.of(grams)


def precomputed_rows(name: str, table: Any, sample: Sample | None) -> Array:
    """Shape (images, values), checked against the images where there are any."""
    rows = as_matrix(name, table)
    if sample is not None and not sample.has_fixed_order:
        raise InputError(
            f"the rows of {name} cannot be matched with the images of a DataLoader that shuffles "
            "them; pass shuffle=False, or the loader's .dataset"
        )
    if sample is not None and len(rows) != len(sample):
        raise InputError(
            f"{name} must have one row for each of the {len(sample)} images; it has {len(rows)}"
        )
    require_enough(len(rows))
    return rows
