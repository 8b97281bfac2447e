import fractals
import numpy as np
import pytest
import shapes
from hypothesis import given
from hypothesis import strategies as st

import smallsight as ss


@pytest.mark.parametrize(
    ("weights", "depth"),
    [
        (np.outer([0.3, 0.7], [0.3, 0.7]), 8),
        ([[0.4, 0.3], [0.2, 0.1]], 7),
        ([[0.25, 0.75]], 12),
        ([[0.5, 0.0], [0.2, 0.3]], 7),
        (np.arange(1, 10).reshape(3, 3) / 45, 5),
        (np.arange(1, 9).reshape(2, 2, 2) / 36, 5),
    ],
)
def test_cascades_have_their_known_spectra(weights, depth):
    found = ss.multifractal_spectrum(fractals.repeat(weights, depth))
    p, log_base, q = np.extract(weights, weights), np.log(np.shape(weights)[-1]), found.q[:, None]
    tau = -np.log((p**q).sum(axis=1)) / log_base
    mu = p**q / (p**q).sum(axis=1, keepdims=True)
    assert found.tau == pytest.approx(tau, abs=1e-9)
    assert found.alpha == pytest.approx(-(mu * np.log(p)).sum(axis=1) / log_base)
    assert found.f_alpha == pytest.approx(-(mu * np.log(mu)).sum(axis=1) / log_base)
    assert found.dimensions[found.q == 1] == pytest.approx(-(p * np.log(p)).sum() / log_base)


def test_one_dimension_describes_plain_fractals():
    even = ss.multifractal_spectrum(np.full((100, 130), 9.0), q=[-200, 0, 1, 200])
    assert even.dimensions == pytest.approx(2)
    assert ss.multifractal_spectrum(shapes.carpet(5)).dimensions == pytest.approx(1.8928, abs=1e-4)
    curve = ss.multifractal_spectrum(fractals.koch(1000, 30))
    assert curve.dimensions == pytest.approx(fractals.KOCH, abs=0.06)


@given(st.integers(0, 10**6), st.floats(-6, 6).filter(lambda q: abs(q - 1) > 0.01))
def test_the_mass_exponent_matches_plain_sums(seed, q):
    image, sizes = np.random.default_rng(seed).integers(1, 50, (24, 36)), [2, 3, 4, 12]
    sums = []
    for size in sizes:
        shares = image.reshape(24 // size, size, -1, size).sum(axis=(1, 3)) / image.sum()
        sums.append((shares**q).sum())
    expected = np.polyfit(np.log(sizes), np.log(sums), 1)[0]
    assert ss.multifractal_spectrum(image, [q], scales=sizes).tau == pytest.approx(expected)


@pytest.mark.parametrize(
    ("image", "q", "phrase"),
    [
        (np.zeros((32, 32)), None, "empty"),
        (np.arange(-5, 59).reshape(8, 8), None, "negative"),
        (np.ones((3, 3)), None, "too small"),
        (np.ones((32, 32)), [np.nan], "q must be"),
    ],
)
def test_refusals(image, q, phrase):
    with pytest.raises(ss.InputError, match=phrase):
        ss.multifractal_spectrum(image, q)
