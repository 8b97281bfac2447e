import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.linalg import subspace_angles
from scipy.spatial.distance import pdist, squareform

import smallsight as ss
from smallsight.similarity import collector, held_out_cca
from smallsight.similarity.cca import Components
from smallsight.similarity.components import PrincipalComponents
from smallsight.similarity.gram import Gram
from smallsight.similarity.measures import between, measures
from smallsight.similarity.peaks import find_peaks

seeds, counts, widths = st.integers(0, 10**6), st.integers(16, 32), st.integers(1, 60)


def related(seed, count, width, other_width):
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, width))
    return x, np.tanh(x @ random.normal(size=(width, other_width))) + random.normal(size=(count, 1))


def slow_hsic(k, m, debiased):
    n = len(k)
    if not debiased:
        centring = np.eye(n) - 1 / n
        return np.trace(k @ centring @ m @ centring)
    k, m = k - np.diag(k.diagonal()), m - np.diag(m.diagonal())
    return np.trace(k @ m) + k.sum() * m.sum() / ((n - 1) * (n - 2)) - 2 * (k @ m).sum() / (n - 2)


def slow_cka(x, y, kernel="linear", debiased=True, sigma=0.8):
    def matrix(rows):
        if kernel == "linear":
            return rows @ rows.T
        return np.exp(-(squareform(pdist(rows)) ** 2) / (2 * (sigma * np.median(pdist(rows))) ** 2))

    k, m = matrix(x), matrix(y)
    return slow_hsic(k, m, debiased) / np.sqrt(
        slow_hsic(k, k, debiased) * slow_hsic(m, m, debiased)
    )


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@given(seeds, counts, widths, widths, st.booleans(), st.floats(0.4, 2))
def test_cka_is_the_textbooks(kernel, seed, count, width, other, debiased, sigma):
    x, y = related(seed, count, width, other)
    found = ss.cka(x, y, kernel, debiased=debiased, sigma=sigma)
    assert found == pytest.approx(slow_cka(x, y, kernel, debiased, sigma), abs=1e-6)


@given(seeds, counts, widths, widths)
def test_correlations_are_those_of_the_distances(seed, count, width, other):
    x, y = (rows.round() for rows in related(seed, count, width, other))  # with ties
    twins = {"pearson": stats.pearsonr, "spearman": stats.spearmanr, "kendall": stats.kendalltau}
    for name, twin in twins.items():
        found = between(measures()[name], Gram.of(x), Gram.of(y))
        assert found == pytest.approx(twin(pdist(x), pdist(y))[0], abs=1e-3)


def test_sampled_kendall_is_close():
    x, y = related(0, 150, 5, 5)
    found = between(measures()["kendall"], Gram.of(x), Gram.of(y))
    assert found == pytest.approx(stats.kendalltau(pdist(x), pdist(y))[0], abs=0.01)


@given(seeds, st.integers(1, 7), st.integers(1, 7))
def test_plain_cca_is_the_cosine_of_the_angles_and_held_out_nears_it(seed, width, other):
    x, y = related(seed, 3000, width, other)
    slow = np.cos(subspace_angles(x - x.mean(0), y - y.mean(0))).mean()
    assert ss.cca(x, y, "plain") == pytest.approx(slow, abs=1e-6)
    assert ss.cca(x, y) == pytest.approx(slow, abs=0.06)


def test_cca_ignores_any_invertible_map_and_svcca_the_faint_directions():
    random = np.random.default_rng(0)
    x = random.normal(size=(150, 30))
    assert ss.cca(x, x @ random.normal(size=(30, 30)) * np.logspace(-8, 4, 30)) == pytest.approx(1)
    a, b = (np.hstack([x[:, :3], 1e-3 * random.normal(size=(150, 9))]) for _ in range(2))
    assert ss.cca(a, b, "svcca") > 0.999 > 0.6 > ss.cca(a, b, "plain")


def slow_held_out_cca(x, y):
    """Each number of components is fitted afresh, by least squares."""
    count, held = len(x), len(x) // 4
    both = [
        np.linalg.svd(a - a.mean(0))[0][:, : np.linalg.matrix_rank(a - a.mean(0))] for a in (x, y)
    ]
    both = [a[:, : count - held - 4] for a in both]
    pairs = min(both[0].shape[1], both[1].shape[1], count // 8)
    ways = [both, both[::-1]]
    ways = [way for way in ways if way[0].shape[1] == pairs] or ways
    correlations = []
    for fold in range(4):
        test, fit = np.split(
            np.roll(np.random.default_rng(0).permutation(count), -fold * held), [held]
        )
        fits = []
        for target, predictor in ways:
            a = target[:, :pairs] - target[fit, :pairs].mean(0)
            a = a @ np.linalg.inv(np.linalg.qr(a[fit])[1])
            for width in range(pairs, predictor.shape[1] + 1):
                b = predictor[:, :width] - predictor[fit, :width].mean(0)
                b = b @ np.linalg.lstsq(b[fit], a[fit])[0]
                error = ((a - b)[fit] ** 2).sum() / (1 - width / (len(fit) - 1)) ** 2
                fits.append((error, a, b))
        _, a, b = min(fits, key=lambda each: each[0])
        for direction in np.linalg.svd(b[fit])[2]:
            correlations.append(np.corrcoef(a[test] @ direction, b[test] @ direction)[0, 1])
    return np.mean(correlations)


@given(seeds, counts, widths, widths)
def test_held_out_cca_is_regression_on_the_components_that_gcv_picks(seed, count, width, other):
    x, y = related(seed, count, width, other)
    y += np.random.default_rng(seed + 1).normal(size=y.shape)
    assert ss.cca(x, y) == pytest.approx(slow_held_out_cca(x, y), abs=5e-3)
    assert ss.cca(y, x) == pytest.approx(ss.cca(x, y), abs=1e-3)


def test_cca_has_no_cliff_at_any_width():
    random = np.random.default_rng(0)
    x, noise, mixing = random.normal(size=(3, 160, 160))
    mapped, unrelated = {}, []
    for width in range(1, 161):
        part = x[:100, :width]
        mapped[width] = ss.cca(part, part @ mixing[:width, :width])
        unrelated.append(ss.cca(part, noise[:100, :width]))
    assert min(mapped[width] for width in range(1, 72)) > 0.999
    assert abs(np.diff(list(mapped.values()))).max() < 0.05
    assert min(mapped.values()) > 0.8
    assert np.abs(unrelated[11:]).max() < 0.15


def test_cca_of_a_signal_does_not_depend_on_the_layers_width():
    random = np.random.default_rng(0)
    signal = random.normal(size=(100, 10))
    feature, *layers = (
        signal @ random.normal(size=(10, width)) + 0.3 * random.normal(size=(100, width))
        for width in (300, 16, 40, 41, 75, 99, 100, 3000)
    )
    found = [ss.cca(layer, feature, return_components=True) for layer in layers]
    assert np.ptp([each.value for each in found]) < 0.08
    assert {each.components.pairs for each in found} == {12}


def test_cca_reports_its_components():
    random = np.random.default_rng(0)
    x = random.normal(size=(100, 50))
    y = x @ random.normal(size=(50, 3))
    for method, metric in [("held-out", "cca"), ("plain", "plain-cca")]:
        assert ss.cca(x, y, method, return_components=True) == (
            pytest.approx(1),
            Components(3, 50, 3),
        )
        assert ss.similarity_score(y, x, metric).components == Components(3, 3, 50)
    assert ss.similarity_score(x, y, "cka").components is None


def test_a_shuffled_order_scores_as_the_shuffled_samples_do():
    x, y = (PrincipalComponents.of_rows(rows).scores for rows in related(0, 43, 20, 25))
    orders = held_out_cca.shuffled_orders(43, 3)
    found = held_out_cca.correlate(held_out_cca.whiten(x), held_out_cca.whiten(y), orders)
    dealt = np.random.default_rng(0).permutation(43)
    for order, score in zip(orders[:, 0], found.scores, strict=True):
        moved = np.empty_like(y)
        moved[dealt] = y[dealt[order]]
        alone = held_out_cca.correlate(
            held_out_cca.whiten(x), held_out_cca.whiten(moved), orders[:1]
        )
        assert score == pytest.approx(alone.scores[0])
    assert len(set(found.scores)) == 4


@pytest.mark.parametrize("metric", ["cka", "rbf-cka", "cca", "pearson", "spearman", "kendall"])
def test_wide_data_scores_near_0_if_unrelated_and_high_if_not(metric):
    random = np.random.default_rng(1)
    shared = random.normal(size=(150, 20))
    x, y = (shared @ random.normal(size=(20, 3000)) for _ in range(2))
    unrelated = ss.similarity_score(*random.normal(size=(2, 150, 3000)), metric)
    assert abs(unrelated.value) < 0.15
    assert unrelated.interval[0] < 0 < unrelated.interval[1]
    found = ss.similarity_score(x, y, metric)
    assert (found.value > 0.8, found.baseline < 0.2, found.is_above_chance) == (True,) * 3


def test_the_baseline_allows_for_the_best_of_many_layers():
    random, passed = np.random.default_rng(0), 0
    for _ in range(25):
        feature, *layers = map(Gram.of, random.normal(size=(31, 30, 3)))
        passed += find_peaks(measures()["cka"], layers, [feature]).peaks[0].is_above_chance
    assert passed <= 4  # the baseline of one layer would be passed four times in five


def test_intervals_hold_the_truth():
    x, y = related(0, 40_000, 4, 4)
    truth, parts = ss.cka(x, y), np.arange(4000).reshape(40, 100)
    intervals = [ss.similarity_score(x[part], y[part]).interval for part in parts]
    assert sum(low < truth < high for low, high in intervals) >= 35


@pytest.mark.parametrize("width", [10, 500])
def test_offsets_scales_and_constants(width):
    x, y = (rows.astype(np.float32) for rows in related(0, 60, width, width))
    for measure in (ss.cka, ss.cca):
        for changed in (x + np.float32(3000), x * np.float32(1e25), x * np.float32(1e-25)):
            assert measure(changed, y) == pytest.approx(measure(x, y), abs=2e-3)
        assert measure(np.full_like(x, 0.1), y) == 0


@pytest.mark.parametrize(
    ("x", "y", "phrase"),
    [
        (np.eye(3), np.eye(3), "too few samples"),
        (np.eye(20), np.eye(21), "20 and 21 rows"),
        (np.eye(20) * np.nan, np.eye(20), "NaN"),
        ("abc", np.eye(20), "real numbers"),
    ],
)
def test_bad_arrays(x, y, phrase):
    for measure in (ss.cka, ss.cca):
        with pytest.raises(ss.InputError, match=phrase):
            measure(x, y)


@given(seeds, st.integers(1, 90))
def test_a_sketch_is_a_fold_with_signs(seed, width):
    matrix = collector.sketch(np.eye(width, dtype=np.float32), 13, seed)
    assert np.array_equal(abs(matrix), np.eye(13)[np.arange(width) % 13])
    rows = np.random.default_rng(seed).normal(size=(3, width)).astype(np.float32)
    assert collector.sketch(rows, 13, seed) == pytest.approx(rows @ matrix, abs=1e-4)


def test_sketches_are_widened_until_they_are_sharp(monkeypatch):
    monkeypatch.setattr(collector, "WIDTHS", (509,))
    x = np.random.default_rng(0).normal(size=(40, 9000)).astype(np.float32)
    rows = {"noise": x, "cut": x.clip(0) + 100}

    def run(collectors):
        for name, each in collectors.items():
            for some in np.array_split(rows[name], 7):
                each.add(some)

    grams = collector.collect_in_passes(dict.fromkeys(rows, 9000), 40, run)
    assert between(measures()["cka"], *grams) == pytest.approx(ss.cka(*rows.values()), abs=0.01)
