"""The default model, with DINOv2's real weights."""

import subprocess
import sys
from dataclasses import replace

import huggingface_hub
import numpy as np
import pytest
from conftest import write_classes
from hypothesis import given
from hypothesis import strategies as st
from shapes import part, parts
from sklearn.covariance import ShrunkCovariance
from test_export import assert_agree

import smallsight as ss
from smallsight.backbones import dinov2_weights
from smallsight.backbones.dinov2_graph import patch_tokens
from smallsight.backbones.views import TOKEN_BUDGET
from smallsight.graph.builder import Graph
from smallsight.graph.runtime import open_session
from smallsight.heads.linear import SHRINKAGE, fit_discriminant
from smallsight.heads.multiple_instance import MultipleInstanceHead
from smallsight.learners import crop_scorer, frame_limits
from smallsight.learners.multiple_instance import gradients
from smallsight.patches.pyramid import Box

IMAGES, LABELS, CORNERS = parts(24, first_seed=500)


def on_spot(box, corner):
    return box is not None and box.overlap(Box(corner[1], corner[0], 10, 10, 1)) > 0


def scratched(image, row=30):
    image = image.copy()
    image[row : row + 2, 10:60] = 250
    return image


@pytest.fixture(scope="module")
def weights():
    return dinov2_weights.read_weights(dinov2_weights.find_weights())


def test_the_graph_gives_timms_tokens_whatever_the_batch(weights):
    import skimage.data
    import timm
    import torch

    graph, blocks = Graph(), [3, 12]
    for block, tokens in enumerate(patch_tokens(graph, graph.input("x", "nchw"), weights, blocks)):
        graph.output(f"y{block}", tokens)
    session, photo = open_session(graph.serialize()), skimage.data.astronaut()[::3, ::2][:154, :224]
    planes = photo.transpose(2, 0, 1)[None] / np.float32(255)
    found = session.run(None, {"x": planes})
    in_company = session.run(None, {"x": np.concatenate([planes, 2 * planes[:, ::-1]])})

    name = dinov2_weights.REPOSITORY.removeprefix("timm/")
    network = timm.create_model(name, pretrained=True, dynamic_img_size=True).eval()
    mean, std = (np.float32(network.pretrained_cfg[x])[:, None, None] for x in ("mean", "std"))
    with torch.no_grad():
        expected = network.forward_intermediates(
            torch.from_numpy((planes - mean) / std), [2, 11], norm=True, output_fmt="NLC"
        )[1]
    for ours, batched, theirs in zip(found, in_company, expected, strict=True):
        assert torch.cosine_similarity(torch.from_numpy(ours), theirs, dim=2).mean() > 0.99
        assert np.array_equal(ours, batched[:1])


def test_no_weight_can_saturate_a_processor_without_vnni(weights):
    largest = max(int(abs(x).max()) for x in weights.values() if x.dtype == np.int8)
    assert 2 * 255 * largest < 2**15


def test_the_gradients_are_torchs():
    import torch

    random, needs_evidence = np.random.default_rng(0), np.array([0.0, 1, 1])
    shapes = [(2, 6, 5), (2, 1, 5), (2, 5, 3), (2, 1, 3)]
    arrays = [random.normal(size=shape) for shape in shapes]
    arrays[2:] = [each * needs_evidence for each in arrays[2:]]
    inputs, targets = random.normal(size=(2, 7, 4, 3, 6)), random.dirichlet([1, 1, 1], 7)
    is_shown = random.random((2, 7)) < 0.7
    found = gradients(MultipleInstanceHead(*arrays), inputs, targets, is_shown, needs_evidence)

    first, lift, second, offsets = tensors = [torch.tensor(x, requires_grad=True) for x in arrays]
    for member, image in np.argwhere(is_shown):
        hidden = (torch.tensor(inputs[member, image]) @ first[member] + lift[member]).relu()
        logits = (hidden @ second[member] + offsets[member]).mean(dim=0).diagonal()
        logits = logits * torch.tensor(needs_evidence)
        (torch.nn.functional.cross_entropy(logits, torch.tensor(targets[image])) / 7).backward()
    for ours, tensor in zip(found, tensors, strict=True):
        assert ours == pytest.approx(tensor.grad.numpy())


def test_defects_are_found_and_new_kinds_never_pass(inspection_file):
    found = ss.predict(inspection_file, IMAGES)
    assert found.labels.count("unknown") <= 1  # as about one ordinary image in 200 is
    for record, label, corner in zip(found, LABELS, CORNERS, strict=True):
        if record.is_unknown:
            continue
        assert record.label == label
        assert on_spot(record.box, corner) if corner else (record.box, record.defects) == (None, ())
    new = ss.predict(inspection_file, [scratched(image) for image in IMAGES[:12:2]])
    assert "good" not in new.labels
    assert "unknown" in new.labels
    assert inspection_file.stat().st_size < 30e6


def test_each_separate_defect_gets_its_own_box(inspection_file):
    image = part(7, (70, 130), (8, 10))
    image[50:60, 105:115] //= 3
    (record,) = ss.predict(inspection_file, [image])
    boxes = sorted((defect.box for defect in record.defects), key=lambda box: box.left)
    assert [on_spot(*pair) for pair in zip(boxes, [(8, 10), (50, 105)], strict=True)] == [True] * 2
    assert not boxes[0].overlap(boxes[1])


def test_a_minimal_patch_is_scored_with_nothing_outside_it(inspection_file):
    model, image = ss.load(inspection_file), IMAGES[1]
    found = ss.explain(model, image)
    assert on_spot(found.mrp, CORNERS[1])
    assert found.mrp.width < 45
    assert found.evidence == ss.predict(model, [image])[0].box
    other = part(99, image.shape)
    found.mrp.crop(other)[:] = found.mrp.crop(image)
    own, same = (model.patch_scores(x)[found.mrp_size][..., 1] for x in (image, other))
    assert same.flat[own.argmax()] == pytest.approx(own.max(), abs=1e-4)
    assert ss.explain(model, IMAGES[0]).mrp is None


def test_good_parts_alone_without_torch(cli, tmp_path):
    good = [part(seed, (84, 84)) for seed in range(90)]
    write_classes(tmp_path, good[:30], ["photos"] * 30)
    spotted = [part(seed, (84, 84), (seed - 95, 60)) for seed in range(100, 110)]
    labels = ["good"] * 60 + ["spot"] * 10 + ["scratch"] * 4
    write_classes(tmp_path / "new", [*good[30:], *spotted, *map(scratched, good[:4])], labels)
    code = (
        "import sys; sys.modules['torch'] = sys.modules['timm'] = None; import smallsight.__main__"
    )
    command = [sys.executable, "-c", code, "train", tmp_path / "photos", "-o", tmp_path / "m"]
    subprocess.run([*command, "--report", tmp_path / "r.html"], check=True, capture_output=True)

    model = ss.load(tmp_path / "m")
    assert model.classes_.tolist() == ["good", "unknown"]
    result = cli("evaluate", tmp_path / "m", tmp_path / "new", "--json").json
    assert result["false_reject_rate"]["rate"] <= 0.15
    assert [result["per_class"][name]["miss_rate"] for name in ("spot", "scratch")] == [0, 0]
    (record,) = ss.predict(model, spotted[:1])
    assert (record.label, on_spot(record.box, (5, 60))) == ("unknown", True)
    assert record.reason
    with_torch = ss.AutoClassifier().fit(good[:30], ["good"] * 30)
    assert with_torch.predict_proba(good[30:33]) == pytest.approx(model.predict_proba(good[30:33]))


def test_a_few_defects_set_the_threshold_by_the_good_parts(tmp_path):
    images, labels, _ = parts(80)
    kept = [i for i, label in enumerate(labels) if label == "good" or i < 6]
    write_classes(tmp_path, [images[i] for i in kept], [labels[i] for i in kept])
    result = ss.train(tmp_path)
    scores = result.model.held_out
    assert (len(result.predictions), result.details["training_images"]) == (43, 43)
    assert (scores.odds[~scores.is_defective] >= result.model.decision.rejects_from).sum() == 1
    assert result.model.predict(IMAGES[1::2]).tolist() == LABELS[1::2]


def test_ten_pixels_are_found_in_large_frames(tmp_path):
    shape = (1500, 2000)
    model = ss.AutoClassifier().fit([part(seed, shape) for seed in range(6)], ["good"] * 6).model_
    corners = [(0, 0), (1490, 1990), (731, 1990), (763, 763)]
    frames = [part(50, shape, corner) for corner in corners]
    for record, corner in zip(ss.predict(model, frames), corners, strict=True):
        assert (record.label, on_spot(record.box, corner)) == ("unknown", True)
    lenient = replace(model, decision=replace(model.decision, threshold=0.99))
    assert ss.predict(lenient, [part(50, shape), frames[3]]).labels == ["good", "unknown"]
    assert on_spot(ss.explain(model, frames[3]).mrp, corners[3])
    ss.export_onnx(model, tmp_path / "m.onnx")
    assert_agree(model, tmp_path / "m.onnx", frames[1:2])


def test_strips():
    good = [part(seed, (24, 500)) for seed in range(9)]
    model = ss.AutoClassifier().fit(good, ["good"] * 9)
    (record,) = ss.predict(model, [part(9, (24, 3000), (7, 2823))])
    assert (record.label, on_spot(record.box, (7, 2823))) == ("unknown", True)


def test_a_frame_that_its_size_makes_unknown_is_not_seen_in_tiles(monkeypatch):
    monkeypatch.setattr(frame_limits, "RESCALINGS", (1.0,))  # so that only the size can tell
    good = [part(seed, (64, 80)) for seed in range(6)]
    model = ss.AutoClassifier().fit(good, ["good"] * 6).model_
    backbone, frame = model.branches[0].backbone, part(9, (600, 800))
    ((grid,),) = backbone.extract([backbone.prepare(frame)], True)
    assert grid.values.shape[1] == pytest.approx(TOKEN_BUDGET, rel=0.05)
    assert "its size differs" in ss.predict(model, [frame])[0].reason


def test_missing_weights_get_one_line_with_the_way_out(cli, folder, tmp_path, monkeypatch):
    def offline(*arguments, **options):
        raise OSError

    train = ("train", folder, "-o", tmp_path / "m")
    assert cli(*train, "--weights", tmp_path).refused("model.safetensors does not exist")
    (tmp_path / "model.safetensors").write_bytes(b"cut")
    assert cli(*train, "--weights", tmp_path).refused("is not the whole")
    overwriting = ("train", folder, "-o", tmp_path / "model.safetensors")
    assert cli(*overwriting, "--weights", tmp_path).refused("is an input")
    assert cli(*overwriting, "--network", tmp_path).refused("is an input")
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    result = cli(*train)
    assert (result.status, "--weights FOLDER" in result.err.splitlines()[-1]) == (2, True)


@given(st.integers(0, 10**6))
def test_the_linear_head_is_a_shrunk_discriminant(seed):
    random = np.random.default_rng(seed)
    background = (random.normal(size=(200, 5)) @ random.normal(size=(5, 5))).astype("f4")
    cells, labels = random.normal(3, 1, (4, 5)).astype("f4"), np.array([1, 1, 1, 3])
    head = fit_discriminant(background, cells, labels, 4)
    covariance = ShrunkCovariance(shrinkage=SHRINKAGE / (1 + SHRINKAGE)).fit(background)
    for label in (1, 3):
        gap = cells[labels == label].mean(axis=0) - background.mean(axis=0)
        plain = background @ covariance.precision_ @ gap
        expected = (plain - plain.mean()) / plain.std()
        assert (background @ head.weights + head.offsets)[:, label] == pytest.approx(
            expected, abs=0.02
        )
    assert not head.weights[:, [0, 2]].any()


def test_images_side_by_side_score_as_they_do_alone(inspection_file):
    model = ss.load(inspection_file)
    alone = model.predict_proba(IMAGES[:2])
    assert model.predict_proba(IMAGES)[:2] == pytest.approx(alone, abs=1e-5)


def test_images_too_small_for_any_crop():
    images = [part(seed, (8, 8)) for seed in range(8)]
    model = ss.AutoClassifier().fit(images, ["good"] * 8, range(8))
    assert list(model.model_.patch_scores(images[0])) == [8]


def test_crops_are_sampled_from_every_fold_though_one_part_has_most_images(monkeypatch):
    monkeypatch.setattr(crop_scorer, "SAMPLED_IMAGES", 10)
    images, groups = [part(seed, (16, 16)) for seed in range(84)], [0] * 80 + [1, 2, 3, 4]
    model = ss.AutoClassifier().fit(images, ["good"] * 84, groups)
    assert np.isfinite(model.model_.false_scores).all()
