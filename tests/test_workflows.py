"""``ss.train``, ``ss.evaluate`` and ``ss.predict``, and the estimators in scikit-learn."""

import dataclasses
import inspect

import numpy as np
import pandas as pd
import pytest
from conftest import write_classes
from shapes import texture, textures
from sklearn.utils import estimator_checks

import smallsight as ss

IMAGES, LABELS = textures(24)


def test_the_functions_do_what_the_commands_do(cli, folder, tmp_path):
    files = tmp_path / "m", tmp_path / "r.html", tmp_path / "t.csv"
    result = ss.train(folder, files[0], report=files[1], method="fractal")
    printed = cli("train", folder, "-o", files[0], "--method=fractal", "--json").json
    assert result.as_dict()["confusion"] == printed["confusion"]
    assert result.metrics.verdict in repr(result)
    assert result.metrics.verdict in files[1].read_text().replace("&#39;", "'")

    paths = write_classes(tmp_path / "new", *textures(6, first_seed=70))
    table = pd.DataFrame(ss.evaluate(result, tmp_path / "new").table())
    cli("evaluate", files[0], tmp_path / "new", "--predictions", files[2])
    written = pd.read_csv(files[2])
    assert list(table) == list(written)
    assert table.answer.tolist() == table.truth.tolist() == written.answer.tolist()

    paths[0].write_bytes(b"broken")
    found = ss.predict(files[0], tmp_path / "new")
    assert repr(found) == "Predictions for 5 image(s): 3 coarse, 2 fine, 1 skipped"
    rows = cli("predict", files[0], tmp_path / "new").rows
    assert pd.DataFrame(found.table()).label.tolist() == [row["label"] for row in rows]
    with pytest.raises(ss.InputError, match="no option 'metod'"):
        ss.train(folder, metod="fractal")


def test_unseen_classes_are_defects_with_their_own_miss_rate(cli, tmp_path):
    blurs = {"good": 1.0, "rough": 0.6, "rougher": 0.55, "hidden": 1.0}
    labels = ["good", "rough"] * 20
    write_classes(tmp_path / "train", [texture(blurs[c], i) for i, c in enumerate(labels)], labels)
    labels = list(blurs) * 5
    write_classes(
        tmp_path / "test", [texture(blurs[c], 99 + i) for i, c in enumerate(labels)], labels
    )
    result = ss.train(tmp_path, tmp_path / "m", method="fractal").as_dict()
    compared = cli("compare", tmp_path / "test", tmp_path / "m", "--json").json["models"][0]
    for each in (result, compared):
        assert [each["per_class"][name]["miss_rate"] for name in blurs] == [None, 0, 0, 1]
        assert (each["accuracy"], each["miss_rate"]["rate"]) == (0.75, pytest.approx(1 / 3))
    (tmp_path / "test/good").rename(tmp_path / "test/OK")
    assert cli("evaluate", tmp_path / "m", tmp_path / "test").refused("spell them alike")


def test_a_model_is_not_changed_after_it_is_made(model_file):
    model = ss.load(model_file)
    for part, name in ((model, "decision"), (model.decision, "threshold")):
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(part, name, None)
    assert (model.with_white(4095) is not model, model.preprocessing.white.given) == (True, None)


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
def test_missing_labels_are_refused_and_missing_groups_are_no_group(missing):
    with pytest.raises(ss.InputError, match="label 3 is missing"):
        ss.FractalClassifier().fit(IMAGES, [*LABELS[:3], missing, *LABELS[4:]])
    fitted = ss.FractalClassifier(normal="fine").fit(IMAGES, LABELS, ["a", "a", *[missing] * 22])
    assert len(set(fitted.model_.held_out.groups)) == 23


def test_numpy_integers_in_an_object_array(tmp_path):
    labels = np.array([np.int64(3), np.int32(7)] * 12, object)
    ss.FractalClassifier().fit(IMAGES, labels).save(tmp_path / "m")
    assert ss.load(tmp_path / "m").predict(IMAGES[:2]).tolist() == [3, 7]


@pytest.mark.parametrize("options", [{}, {"kind": "zfrac", "windows": [8, 16]}])
def test_pandas_output(options):
    features = ss.FractalFeatures(**options).set_output(transform="pandas")
    table = features.fit_transform(IMAGES[:3])
    assert (len(table), table.columns.is_unique) == (3, True)
    if options:
        assert table["zfrac_16_row1_column2"][2] == ss.dimension_maps(IMAGES[2])[16][1, 2]
    else:
        assert table["grey_2_mean_mean"][2] == pytest.approx(IMAGES[2].mean() / 255)


@pytest.mark.parametrize(
    "name",
    ["FractalFeatures", "FractalClassifier", "PatchClassifier", "AutoClassifier", "CNNClassifier"],
)
def test_scikit_learns_checks_that_need_no_table_of_numbers(name):
    for check in (
        estimator_checks.check_estimator_cloneable,
        estimator_checks.check_estimator_repr,
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
        estimator_checks.check_do_not_raise_errors_in_init_or_set_params,
        estimator_checks.check_mixin_order,
        estimator_checks.check_valid_tag_types,
    ):
        check(name, getattr(ss, name)())
    known = {field.name for field in dataclasses.fields(ss.Options)} | {"kind", "windows"}
    assert set(getattr(ss, name)().get_params()) <= known


def test_every_public_name_has_a_docstring():
    assert [name for name in ss.__all__ if len(inspect.getdoc(getattr(ss, name)) or "") < 40] == []
