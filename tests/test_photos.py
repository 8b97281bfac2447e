from functools import cache

import numpy as np
import pytest
import timm
import torch
from conftest import write_classes
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from shapes import part, parts, texture

import smallsight as ss
from smallsight.data import shelf
from smallsight.models import schedules
from smallsight.nets import pretrained
from smallsight.nets.photo import PhotoScorer
from smallsight.nets.trunks import ScratchTrunk
from smallsight.patches.pyramid import Box

seeds, sides = st.integers(0, 10**6), st.integers(2, 220)
TEST = parts(24, first_seed=500)


@cache
def scorer(kind):
    torch.manual_seed(0)
    if kind == "scratch":
        result = PhotoScorer(ScratchTrunk(88, 1), 1, 2)
        for _ in range(20):  # gives the normalizations real statistics
            list(result.for_training(torch.rand(2, 1, 104, 104)))
        result.mirror = [0, 1]
        return result.eval()
    network = timm.create_model(kind, zero_init_last=False)
    return PhotoScorer(
        pretrained.PretrainedTrunk(pretrained.describe(network), network), 1, 2
    ).eval()


def on_spot(box, corner):
    return box is not None and box.overlap(Box(corner[1], corner[0], 10, 10, 1)) > 0


@pytest.mark.parametrize("kind", ["scratch", "resnet18"])
@given(seed=seeds, height=sides, width=sides, tile=st.integers(60, 150))
def test_tiled_and_untiled_scores_agree_and_cover_the_image(kind, seed, height, width, tile):
    image, net = texture(1, seed, (height, width)), scorer(kind)
    for whole, tiled in zip(
        net.scan_one(image, net.sizes), net.scan_one(image, net.sizes, tile), strict=True
    ):
        assert tiled.scores == pytest.approx(whole.scores, abs=1e-4)
        for spans, side in ((whole.rows, height), (whole.columns, width)):
            assert (spans[0, 0], spans[-1, 1]) == (0, side)
            assert (spans[1:, 0] < spans[:-1, 1]).all()
            assert (spans[:, 0] < spans[:, 1]).all()


@pytest.mark.parametrize("kind", ["scratch", "resnet18"])
@given(seed=seeds, height=sides, width=sides, data=st.data())
def test_nothing_outside_a_box_changes_its_score(kind, seed, height, width, data):
    net, image = scorer(kind), texture(1, seed, (height, width))
    sizes = [data.draw(st.sampled_from(net.sizes))]
    (level,) = net.scan_one(image, sizes)
    cell = tuple(data.draw(st.integers(0, count - 1)) for count in level.scores.shape[:2])
    box, other = Box(*level.place(*cell), 0), np.full(image.shape, np.nan, np.float32)
    box.crop(other)[:] = box.crop(image) / np.float32(255)
    assert net.scan_one(other, sizes)[0].scores[cell] == pytest.approx(level.scores[cell], abs=1e-4)


def test_defects_are_found_and_good_parts_stay_dark(photo_file):
    model, (images, labels, corners) = ss.load(photo_file), TEST
    assert model.predict(images).tolist() == labels
    for image, corner in zip(images, corners, strict=True):
        found = ss.explain(model, image)
        heat = found.heat_map(found.sizes[-1]).max()
        if corner is None:
            assert (found.mrp, found.evidence, found.cmircs, heat < 0.5) == (None, None, [], True)
        else:
            assert (on_spot(found.mrp, corner), on_spot(found.evidence, corner), heat > 0.5) == (
                True,
            ) * 3


@pytest.mark.parametrize(
    ("shape", "corner"),
    [((3000, 4000), c) for c in (None, (0, 0), (2990, 3990), (1531, 3990), (763, 763))]
    + [((24, 9000), (7, 8123))],
)
def test_ten_pixels_are_enough_in_any_frame(photo_file, shape, corner):
    found = ss.explain(photo_file, part(9, shape, corner))
    assert found.label == ("spot" if corner else "good")
    assert corner is None or on_spot(found.evidence, corner)


def test_training_on_large_frames_that_do_not_fit_in_memory(monkeypatch):
    monkeypatch.setattr(shelf, "IN_MEMORY", 1 << 21)
    images, labels, corners = parts(22, shapes=[(750, 1000)])
    fitted = ss.PatchClassifier([40], epochs=2).fit(images[:16], labels[:16], groups=range(16))
    assert fitted.predict(images[16:]).tolist() == labels[16:]
    assert on_spot(ss.explain(fitted, images[17]).evidence, corners[17])


def test_a_shelf_gives_back_what_it_was_given(monkeypatch):
    monkeypatch.setattr(shelf, "IN_MEMORY", 3000)
    arrays = [
        texture(1, seed, (30, 40 + seed)).astype(["u1", "f4"][seed % 2]).T for seed in range(6)
    ]
    kept = shelf.Shelf(arrays).take([5, 0, 3])
    assert all(np.array_equal(a, arrays[i]) for a, i in zip(kept, [5, 0, 3], strict=True))
    assert kept.shapes.tolist() == [[45, 30], [40, 30], [43, 30]]


def test_boxes_in_predict_and_against_masks(cli, photo_file, tmp_path):
    images, labels, corners = TEST
    paths, lines = write_classes(tmp_path, images, labels), ["path,label,mask"]
    for index, (path, corner) in enumerate(zip(paths, corners, strict=True)):
        lines.append(f"{path},{labels[index]},{f'{index}.png' if corner else ''}")
        if corner:
            mask = np.zeros(images[index].shape, np.uint8)
            mask[corner[0] : corner[0] + 10, corner[1] : corner[1] + 10] = 1
            Image.fromarray(mask).save(tmp_path / f"{index}.png")
    good, bad = cli("predict", photo_file, *paths[:2]).rows
    assert list(good.values())[3:] == [""] * 4
    assert on_spot(
        Box(*(int(bad[key]) for key in ("left", "top", "width", "height")), 1), corners[1]
    )
    (tmp_path / "t.csv").write_text("\n".join(lines))
    result = cli("evaluate", photo_file, tmp_path / "t.csv", "--json").json
    assert (result["localization"]["images"], result["localization"]["on_defect"]) == (12, 1)
    assert (result["normal"], result["miss_rate"]["rate"], result["miss_rate"]["images"]) == (
        "good",
        0,
        12,
    )


def test_a_trunk_from_a_folder_of_pretrained_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(schedules, "FEWEST_STEPS", 1)
    network = timm.create_model("resnet18")
    timm.models._hub.save_for_hf(network, tmp_path, safe_serialization=True)
    fitted = ss.PatchClassifier(network=tmp_path, epochs=1).fit(*parts(8)[:2])
    first = fitted.model_.scorer.trunk.body.conv1.weight
    assert 0 < (first - network.conv1.weight).abs().max() < 0.01
    fitted.save(tmp_path / "m")
    assert np.array_equal(
        ss.load(tmp_path / "m").predict_proba(TEST[0][:2]), fitted.predict_proba(TEST[0][:2])
    )


def test_networks_that_will_not_do(tmp_path):
    with pytest.raises(ss.InputError, match="neither a folder nor a timm network"):
        pretrained.fetch("resnet19x")
    with pytest.raises(ss.InputError, match="cannot get the weights"):
        pretrained.fetch(str(tmp_path))
    with pytest.raises(ss.InputError, match="look at the whole image"):
        pretrained.PretrainedTrunk({"architecture": "efficientnet_b0", "mean": [0], "std": [1]})
