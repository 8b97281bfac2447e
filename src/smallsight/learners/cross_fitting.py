"""Heads that are fitted once to all the examples, and once without each fold."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from smallsight.heads.base import Head
from smallsight.learners.base import without_cells
from smallsight.learners.tokens import Tokens
from smallsight.model.branch import BatchScores, apply_heads
from smallsight.parallel import ordered_map
from smallsight.pixels import Array
from smallsight.progress import track


@dataclass(frozen=True)
class CrossFitted:
    """A head that has learnt from all the examples, and for each fold one that has not seen it."""

    head: Head
    by_fold: list[Head]


def cross_fit(fit: Callable[[Array], Head], folds: Array, owners: Array) -> CrossFitted:
    """Call ``fit`` with a mask over some items: first all, and then all but each fold's.

    ``folds`` has the fold of each view, and ``owners`` the view that each item is from.
    """
    masks = [folds[owners] != fold for fold in range(-1, folds.max() + 1)]
    head, *by_fold = ordered_map(fit, masks)
    return CrossFitted(head, by_fold)


def heads_without(fold: int, fitted: Mapping[str, CrossFitted]) -> dict[str, Head]:
    return {name: each.by_fold[fold] for name, each in fitted.items()}


def out_of_fold(tokens: Tokens, fitted: Mapping[str, CrossFitted]) -> BatchScores:
    """These heads' scores for every view, each from the heads that never saw its fold."""

    def score(index: int) -> BatchScores:
        return apply_heads(heads_without(tokens.folds[index], fitted), [tokens.grid(index)])

    count = len(tokens.folds)
    if not fitted:
        return without_cells({}, count)
    each_view = track(ordered_map(score, range(count)), "Cross-validating", count)
    return BatchScores.concatenate(list(each_view))
