"""Copies and repeated shots stay on one side of a split, and look-alike parts stay apart."""

import cv2
import numpy as np
import pytest
from conftest import write_classes
from hypothesis import given
from hypothesis import strategies as st
from shapes import texture, textures

from smallsight.data.fingerprint import fingerprint
from smallsight.data.groups import find_groups
from smallsight.data.repeats import neighbours
from smallsight.data.repeats.alignment import find_shift, similarity
from smallsight.data.repeats.clustering import join
from smallsight.data.repeats.copy_names import file_names, original_names
from smallsight.data.repeats.layout import find_layout, match_layouts, pose_invariant
from smallsight.evaluation.overlap import find_overlap

seeds = st.integers(0, 10**6)

TRAIN = ("train", "--method", "fractal")


def scene(seed, shape=(96, 96)):
    return texture(2, seed, shape)


def photograph(view, random):
    """Under changing light and with sensor noise."""
    noisy = view * random.uniform(0.4, 1) + random.normal(0, 1, view.shape)
    return noisy.clip(0, 255).astype(np.uint8)


def shots(seed, count=4):
    random, view = np.random.default_rng(seed), scene(seed)
    return [photograph(view, random) for _ in range(count)]


def augmented(image, random):
    """Mirrored or not, and turned, zoomed and shifted, with black corners."""
    change = cv2.getRotationMatrix2D((48, 48), random.uniform(0, 360), random.uniform(0.9, 1.3))
    change[:, 2] += random.uniform(-6, 6, 2)
    return cv2.warpAffine(image, change, (96, 96))[:, :: random.choice([1, -1])]


def parts(count, design_seed=9999, first_seed=0):
    """Distinct parts of one design."""
    design = scene(design_seed)
    return [0.8 * design + 0.2 * scene(first_seed + seed) for seed in range(count)]


def prints_of(images):
    return [fingerprint(np.ascontiguousarray(image)) for image in images]


def groups_of(images, named=None, labels=None, sources=None):
    labels = np.zeros(len(images), int) if labels is None else np.array(labels)
    return find_groups(prints_of(images), labels, named or [""] * len(images), sources).tolist()


def assert_found(clips):
    """Each list of images becomes one group, though the images come in random order."""
    images = [image for clip in clips for image in clip]
    objects = np.repeat(range(len(clips)), [len(clip) for clip in clips])
    order = np.random.default_rng(0).permutation(len(images))
    groups, objects = np.array(groups_of([images[index] for index in order])), objects[order]
    assert np.array_equal(groups[:, None] == groups, objects[:, None] == objects)


@pytest.mark.parametrize("lengths", [[4] * 4, [2] * 30, [120, 60, 22, 3, 1, 1]])
def test_bursts_of_any_length_are_found(lengths):
    assert_found([shots(seed, length) for seed, length in enumerate(lengths)])


@pytest.mark.parametrize(("down", "across", "frames"), [(0, 1, 40), (40, 0, 4), (9, 14, 6)])
def test_frames_from_a_belt_are_found(down, across, frames):
    random = np.random.default_rng(0)
    belts = [scene(seed, (220, 170)) for seed in range(5)]
    steps = [(step * down, step * across) for step in range(frames)]
    assert_found([[photograph(belt[y:, x:][:96, :96], random) for y, x in steps] for belt in belts])


def test_an_object_that_crosses_a_fixed_background_is_followed():
    def frame(seed, step):
        view = scene(9999, (80, 160))
        view[16:64, 22 * step :][:, :48] = scene(seed, (48, 48))
        return view

    assert_found([[frame(seed, step) for step in range(6)] for seed in range(12)])


def test_an_unbroken_strip_is_cut_into_stretches():
    strip = scene(0, (64, 2100))
    groups = np.array(groups_of([strip[:, left : left + 64] for left in range(0, 2000, 20)]))
    assert groups.max() + 1 == 10
    assert np.count_nonzero(np.diff(groups)) < 15


def test_turned_and_cropped_copies_are_found():
    random = np.random.default_rng(0)
    assert_found([[augmented(scene(seed), random) for _ in range(3)] for seed in range(20)])


def test_altered_copies_are_found():
    first, *others = [scene(seed) for seed in range(12)]
    compressed = cv2.imdecode(cv2.imencode(".jpg", first, [cv2.IMWRITE_JPEG_QUALITY, 60])[1], 1)
    poses = [first[::-1], np.rot90(first), first[20:, 25:], cv2.resize(first, (200, 90))]
    depths = [first.astype("u2") * 16, first / 255, first.astype(">i2") - 100]
    assert_found([[first, compressed, *poses, *depths], *([other] for other in others)])


def test_parts_of_one_design_stay_apart(caplog):
    images = parts(60)
    assert groups_of([*images, images[0] * 0.9]) == [*range(60), 0]
    assert "may all show one or two objects" in caplog.text


def test_bursts_of_parts_of_one_design_are_found(caplog):
    random = np.random.default_rng(0)
    assert_found([[photograph(part, random) for _ in range(8)] for part in parts(12)])
    assert not caplog.text


def test_several_designs_with_good_and_bad_parts_stay_apart():
    images = [*parts(40), *parts(40, 9998, 100), *parts(40, 9997, 200)]
    assert max(groups_of(images, labels=[0, 0, 0, 1] * 30)) > 110


def test_among_lone_images_a_design_stays_apart_and_a_burst_does_not():
    design = [0.6 * scene(9999) + 0.4 * scene(100 + seed) for seed in range(40)]
    groups = groups_of([*design, *map(scene, range(30)), *shots(50, 20)])
    assert groups == [*range(70), *[70] * 20]


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (1, 9000), (700, 2, 3), (32, 32)])
def test_blank_and_tiny_images_join_only_if_identical(shape):
    images = [np.full(shape, value, np.uint8) for value in (0, 7, 7, 255)]
    assert groups_of([*images, scene(0)]) == [0, 1, 1, 2, 3]


@given(seeds)
def test_one_pixel_changes_the_digest(seed):
    image = np.zeros((601, 703), np.uint8)
    before = fingerprint(image).digest
    image.flat[seed % image.size] = 1
    assert fingerprint(image).digest != before


def test_named_groups_are_trusted_but_identical_images_join():
    a, b, c = shots(0, 3)
    assert groups_of([a, b, c, a], ["x", "y", "y", "z"]) == [0, 1, 1, 0]


def test_a_blank_cell_joins_one_named_group_and_does_not_bridge_two():
    assert groups_of([*shots(0, 3), scene(1)], ["", "x", "y", ""]) == [0, 0, 1, 2]


@pytest.mark.parametrize(
    ("names", "originals"),
    [
        (["a_jpg.rf.0123abcd99.jpg", "a_jpg.rf.fedc432100.jpg", "b_jpg.rf.0123abcd77.jpg"], 2),
        (["x.png", "x - Copy.png", "x - Copy (2).png", "x copy 3.png", "Copy of x.png"], 1),
        (["x.png", "x (1).png", "x(2).png", "x.jpg"], 1),
        (["p7.png", "p7_rot90.png", "p7_hflip_aug2.png", "p8_flipped.png", "p8_noise.png"], 2),
        (["cell0001.png", "cell0002.png", "crazing_1.jpg", "crazing_12.jpg", "crazing.jpg"], 5),
        (["photo.png", *(f"photo ({number}).png" for number in range(1, 50))], 50),
        (["photo (1).png", "photo (2).png"], 2),
        (["scratch_aug_1.png", "scratch_aug_2.png", "leaf_rot_1.png", "leaf_rot_2.png"], 4),
        (["good/1.png", "bad/1.png", "bad/1 - Copy.png"], 2),
    ],
)
def test_names_count_only_where_they_say_so(names, originals):
    assert len(set(original_names(file_names(names, len(names))))) == originals


def test_names_join_what_pixels_cannot_unless_a_whole_class_has_one():
    images = [scene(seed, (32, 32)) for seed in range(40)]
    pairs = [f"leaf{index // 2}_jpg.rf.{index:032x}.jpg" for index in range(40)]
    assert groups_of(images, sources=pairs) == [index // 2 for index in range(40)]
    default = [f"image_jpg.rf.{index:032x}.jpg" for index in range(40)]
    assert groups_of(images, sources=default) == list(range(40))


def overlapping(trained, test, trained_groups=None, test_groups=None):
    trained_groups = trained_groups or [""] * len(trained)
    test_groups = test_groups or [""] * len(test)
    overlap = find_overlap(prints_of(trained), trained_groups, prints_of(test), test_groups)
    return np.flatnonzero(overlap.mask).tolist()


def test_a_few_moved_copies_among_the_test_images_are_found():
    trained = [*shots(0, 40), *map(scene, range(1, 20))]
    leaked = [shots(0, 41)[-1], augmented(scene(1), np.random.default_rng(0)), scene(2)[:, 30:]]
    assert overlapping(trained, [*leaked, *map(scene, range(100, 130))]) == [0, 1, 2]


def test_new_parts_of_one_design_are_no_overlap():
    trained, test = parts(40), parts(15, first_seed=100)
    assert overlapping(trained, test) == []
    assert overlapping(trained, [*test, trained[3] * 0.9]) == [15]


def test_blank_cells_do_not_overrule_the_named_groups():
    trained, test = zip(*(shots(seed, 2) for seed in range(20)), strict=True)
    names = [f"part {number}" for number in range(40)]
    trained_groups, test_groups = ["", *names[:19]], [*names[20:39], ""]
    trained, test = [scene(100), *trained[1:]], [*test[:-1], scene(101)]
    assert overlapping(trained, test, trained_groups, test_groups) == []


@given(seeds)
def test_neighbours_match_sorting_every_product(seed):
    random = np.random.default_rng(seed)
    vectors, owners = random.normal(size=(300, 8)).astype("f4"), random.integers(40, size=300)
    found = neighbours.nearest_neighbours(
        vectors, owners.astype("i4"), np.arange(300), np.ones(300, bool), 3
    )
    products = np.where(owners[:, None] == owners, -9, vectors @ vectors.T)
    expected = -np.sort(-products)[:, :3]
    assert np.take_along_axis(products, found, 1) == pytest.approx(expected, abs=1e-4)


def test_neighbours_are_mostly_found_across_many_clusters(monkeypatch):
    monkeypatch.setattr(neighbours, "LARGEST_CLUSTER", 100)
    random = np.random.default_rng(0)
    twins = random.normal(size=(1000, 32)).repeat(2, axis=0) + random.normal(0, 0.1, (2000, 32))
    vectors, every = np.vstack([twins, np.full((500, 32), 0.1)]), np.arange(2500, dtype="i4")
    found = neighbours.nearest_neighbours(vectors, every, every, every >= 0, 1)
    assert (found[:2000, 0] == every[:2000] ^ 1).mean() > 0.7


@given(seeds, st.integers(0, 3), st.sampled_from([1, -1]))
def test_layouts_recover_every_pose(seed, turns, mirror):
    first = fingerprint(scene(seed, (40, 56))).detail
    second = np.ascontiguousarray(np.rot90(first[::mirror], turns))
    layouts = np.stack([find_layout(first), find_layout(second)])
    shapes = np.array([first.shape, second.shape])
    _, transforms = match_layouts(layouts, shapes, np.array([[0, 1]]))
    warped = cv2.warpAffine(first.astype("f4"), transforms[0], second.shape[::-1])
    assert warped == pytest.approx(second, abs=1e-3)
    assert pose_invariant(layouts[0]) == pytest.approx(pose_invariant(layouts[1]), abs=1e-2)


@given(seeds, st.integers(0, 30), st.integers(0, 30))
def test_shifts_are_recovered_and_rough_guesses_refined(seed, down, across):
    whole = texture(1.5, seed, (100, 100))
    views = whole[:70, :70], whole[down:, across:][:70, :70], texture(1.5, seed + 1, (70, 70))
    first, second, unrelated = (each.detail for each in prints_of(views))
    shift = find_shift(first, second)
    assert shift[:, 2] == pytest.approx([-across, -down], abs=1)
    rough = shift + np.array([[0.01, 0, 0.5], [0.01, 0, -1]])
    assert similarity(first, second, rough) > 0.85
    assert similarity(first, unrelated, rough) < 0.3


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), max_size=12))
def test_join_matches_reachability(pairs):
    linked = np.eye(10)
    for a, b in pairs:
        linked[a, b] = linked[b, a] = 1
    groups = join(10, np.array(pairs, int).reshape(-1, 2))
    assert np.array_equal(groups[:, None] == groups, np.linalg.matrix_power(linked, 10) > 0)


def test_repeated_shots_with_random_labels_score_at_chance(cli, tmp_path):
    images = [shot for seed in range(40) for shot in shots(seed)]
    write_classes(tmp_path / "data", images, np.repeat(["a", "b"], 80))
    result = cli(*TRAIN, tmp_path / "data", "-o", tmp_path / "m", "--json").json
    assert result["groups"] == 40
    assert result["accuracy"] < 0.7
    assert "no better than" in result["verdict"]


def test_overlap_with_the_test_data_is_reported(cli, folder, tmp_path):
    fresh, labels = textures(10, first_seed=500)
    write_classes(tmp_path / "clean", fresh, labels)
    seen = textures(4)[0]
    write_classes(tmp_path / "leaky", [*seen[:2], seen[2] // 2, seen[3] // 2, *fresh[4:]], labels)
    clean = cli(*TRAIN, folder, "--test", tmp_path / "clean", "-o", tmp_path / "m", "--json")
    leaky = cli(*TRAIN, folder, "--test", tmp_path / "leaky", "-o", tmp_path / "m", "--json")
    assert (clean.json["images"], clean.json["warnings"]) == (10, [])
    assert leaky.json["overlapping_images"] == 4
    assert "overlaps the training data" in leaky.err
