from functools import cache

import numpy as np
import pytest
import timm
import torch
from conftest import write_classes
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from shapes import part, parts, texture

import smallsight as ss
from smallsight.data import cache as shelf
from smallsight.networks import zoo
from smallsight.networks.ensemble import HeadEnsemble
from smallsight.networks.joint import JointNetwork
from smallsight.networks.photo import PhotoNetwork
from smallsight.networks.pretrained import PretrainedNetwork
from smallsight.patches.pyramid import Box

seeds, sides = st.integers(0, 10**6), st.integers(2, 220)
TEST = parts(24, first_seed=500)


@cache
def scorer(kind):
    torch.manual_seed(0)
    shared = {"channels": 1, "classes": 2, "mirror": [0, 1]}
    if kind == "scratch":
        result = PhotoNetwork([16, 40, 88], **shared)
        for _ in range(20):  # gives the normalizations real statistics
            list(result.for_training(torch.rand(2, 1, 104, 104)))
        return result.eval()
    about = frozen("resnet18", 1 if kind == "resnet18" else 2)
    if kind == "joint":
        result = JointNetwork([16, 40, 88], about, **shared)
        result.scratch, result.pretrained = scorer("scratch"), scorer("shrunk")
        return result
    source = timm.create_model("resnet18", zero_init_last=False)
    return PretrainedNetwork(**about, source=source, **shared)


def frozen(architecture, shrink=1):
    return {"architecture": architecture, "model_args": {}, "shrink": shrink, "members": 2} | {
        key: [0.45] * 3 for key in ("mean", "std")
    }


def scan(net, image, sizes):
    return next(net.scan([image], sizes))


def on_spot(box, corner):
    return box is not None and box.overlap(Box(corner[1], corner[0], 10, 10, 1)) > 0


@given(seed=seeds, height=sides, width=sides, tile=st.integers(60, 150))
def test_tiled_and_untiled_scores_agree(seed, height, width, tile):
    image, net = texture(1, seed, (height, width)), scorer("scratch")
    for whole, tiled in zip(
        scan(net, image, net.sizes), net.scan_one(image, net.sizes, tile), strict=True
    ):
        assert tiled.scores == pytest.approx(whole.scores, abs=1e-4)


@pytest.mark.parametrize("kind", ["resnet18", "shrunk"])
def test_tiled_and_untiled_features_agree(kind):
    image, net = texture(1, 0, (291, 700)), scorer(kind)
    assert torch.allclose(net.cells(image, [0, 1], 64), net.cells(image, [0, 1]), 1e-3, 1e-3)


@pytest.mark.parametrize("axes", [[0], [1], [0, 1]])
def test_a_cell_s_second_view_is_its_own_patch_reversed(axes):
    image, net = texture(1, 0, (208, 224)), scorer("resnet18")
    other = image.copy()
    around = np.s_[96 - 73 : 96 + 74, 112 - 73 : 112 + 74]
    other[around] = np.flip(image[around], axes)
    assert torch.allclose(net.cells(image, axes)[6, 7, 1], net.cells(other)[6, 7, 0], 1e-3, 1e-3)


@pytest.mark.parametrize("kind", ["scratch", "resnet18", "joint"])
@settings(max_examples=12)
@given(seed=seeds, height=sides, width=sides)
def test_patches_cover_the_image(kind, seed, height, width):
    for level in scan(scorer(kind), texture(1, seed, (height, width)), scorer(kind).sizes):
        for spans, side in ((level.rows, height), (level.columns, width)):
            assert (spans[0, 0], spans[-1, 1]) == (0, side)
            assert (spans[1:, 0] < spans[:-1, 1]).all()
            assert (spans[:, 0] < spans[:, 1]).all()


@pytest.mark.parametrize("kind", ["scratch", "resnet18", "joint"])
@given(seed=seeds, height=sides, width=sides, data=st.data())
def test_nothing_outside_a_box_changes_its_score(kind, seed, height, width, data):
    net, image = scorer(kind), texture(1, seed, (height, width))
    sizes = [data.draw(st.sampled_from(net.sizes))]
    (level,) = scan(net, image, sizes)
    cell = tuple(data.draw(st.integers(0, count - 1)) for count in level.scores.shape[:2])
    box, other = Box(*level.place(*cell), 0), np.full(image.shape, np.nan, np.float32)
    box.crop(other)[:] = box.crop(image) / np.float32(255)
    assert scan(net, other, sizes)[0].scores[cell] == pytest.approx(level.scores[cell], abs=1e-4)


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
    kept = shelf.ArrayCache(arrays).take([5, 0, 3])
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
    assert list(good.values())[3:7] == [""] * 4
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


def test_heads_on_a_frozen_network_find_the_defects(network_folder, tmp_path):
    fitted = ss.PatchClassifier(network=network_folder, epochs=4).fit(*parts(48)[:2])
    assert "pretrained scorer" in fitted.model_.describe()
    assert fitted.predict(TEST[0]).tolist() == TEST[1]
    assert on_spot(ss.explain(fitted, TEST[0][1]).evidence, TEST[2][1])
    fitted.save(tmp_path / "m")
    assert np.array_equal(
        ss.load(tmp_path / "m").predict_proba(TEST[0]), fitted.predict_proba(TEST[0])
    )


def test_the_mean_of_the_heads_peaks_as_high_as_one_that_was_calibrated():
    torch.manual_seed(0)
    heads, (known, new) = (
        HeadEnsemble([8], 3, 6).requires_grad_(False),
        torch.randn(2, 200, 9, 9, 8),
    )
    members = heads(new, 0).amax(dim=(1, 2)).mean(dim=(0, 1))
    assert (members - heads(new, 0).mean(dim=3).amax(dim=(1, 2)).mean(dim=0)).min() > 0.1
    heads.lift(known[..., None, :])
    assert torch.allclose(
        heads(new, 0).mean(dim=3).amax(dim=(1, 2)).mean(dim=0), members, atol=0.02
    )


def test_a_joint_patch_adds_the_best_scratch_patch_that_starts_in_its_cell():
    net, image = scorer("joint"), texture(1, 0, (100, 150))
    net.weights[:] = torch.tensor([0.3, 0.7])
    small, large = scan(net.scratch, image, [88])[0], scan(net.pretrained, image, net.sizes[-1:])[0]
    joined, ratio = scan(net, image, net.sizes)[-1], net.pretrained.stride // net.scratch.stride
    for row, column in np.ndindex(large.scores.shape[:2]):
        top, left = np.minimum((row * ratio, column * ratio), np.array(small.scores.shape[:2]) - 1)
        best = small.scores[top : top + ratio, left : left + ratio].max(axis=(0, 1))
        expected = 0.3 * best + 0.7 * large.scores[row, column]
        assert joined.scores[row, column] == pytest.approx(expected, abs=1e-5)


def test_missing_weights_are_not_done_without(cli, tmp_path, monkeypatch):
    def offline(*arguments, **options):
        raise OSError

    write_classes(tmp_path / "data", *parts(24)[:2])
    monkeypatch.setattr(timm, "create_model", offline)
    result = cli("train", tmp_path / "data", "-o", tmp_path / "m", "--network=resnet18")
    assert result.refused("pass --no-pretrained")


def test_networks_that_will_not_do(tmp_path):
    with pytest.raises(ss.InputError, match="neither a folder nor a timm network"):
        zoo.fetch("resnet19x")
    with pytest.raises(ss.InputError, match="cannot get the weights"):
        zoo.fetch(str(tmp_path))
    with pytest.raises(ss.InputError, match="look at the whole image"):
        PretrainedNetwork(**frozen("efficientnet_b0"), channels=1, classes=2)
