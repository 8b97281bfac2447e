"""Fine-tuned networks, and the commands that set models side by side."""

import json

import numpy as np
import pytest
from conftest import write_classes
from scipy.stats import binomtest
from shapes import texture, textures

import smallsight as ss
from smallsight.evaluation.metrics import difference_p
from smallsight.networks import zoo
from smallsight.training import cnn_learner


@pytest.fixture(scope="module")
def rivals(tmp_path_factory):
    """Hard images, and two models that err on different ones."""
    root, labels = tmp_path_factory.mktemp("rivals"), ["fine", "<b>worn"] * 60
    blurs = np.random.default_rng(0).normal(np.arange(120) % 2 * 0.1 + 1, 0.1)
    images = [texture(blur, seed, (32, 32)) for seed, blur in enumerate(blurs)]
    write_classes(root / "data", images[40:], labels[40:])
    for name, recipe in (("pooled", "default"), ("shallow", "paper")):
        ss.FractalClassifier(recipe).fit(images[:40], labels[:40]).save(
            root / f"{name}.safetensors"
        )
    return root / "data", root / "pooled.safetensors", root / "shallow.safetensors"


def test_a_cnn_learns_is_saved_and_can_be_probed(cli, tmp_path, network_folder):
    write_classes(tmp_path / "data", *textures(60))
    options = ("--method", "cnn", "--network", network_folder, "--size", 48, "--epochs", 12)
    result = cli("train", tmp_path / "data", "-o", tmp_path / "m", *options, "--json").json
    assert (result["kind"], result["accuracy"]) == ("cnn", 1)
    assert ss.load(tmp_path / "m").predict([texture(0.6, 99)]) == ["fine"]
    assert "conv1.0" in ss.probe(tmp_path / "m", textures(16)[0], "hog", metrics="cka").layers


def test_the_papers_recipe_stops_early_and_a_transformer_takes_any_size(tmp_path, monkeypatch):
    (images, labels), losses = textures(24), iter([5, 4, 4.5, 3, 3.1, 3.2, 3, 0])
    monkeypatch.setattr(cnn_learner, "log_loss", lambda *_: next(losses))
    fitted = ss.CNNClassifier("test_vit", False, 32, "paper").fit(images, labels)
    assert list(losses) == [0]  # three epochs after the best, of the 200 that it may take
    fitted.save(tmp_path / "m")
    found = ss.load(tmp_path / "m").predict_proba(images)
    assert found == pytest.approx(fitted.predict_proba(images))


@pytest.mark.parametrize("method", ["cnn", "patch"])
def test_a_folders_model_args_are_kept(method, tmp_path):
    import timm

    arguments = {"act_layer": "gelu"}
    network = timm.create_model("test_resnet", zero_init_last=False, **arguments)
    timm.models._hub.save_for_hf(network, tmp_path, model_args=arguments, safe_serialization=True)
    images, labels = textures(16)
    estimator = ss.CNNClassifier(size=32) if method == "cnn" else ss.PatchClassifier()
    estimator.set_params(network=tmp_path, epochs=1).fit(images, labels).save(tmp_path / "m")
    found = ss.load(tmp_path / "m").predict_proba(images)
    assert found == pytest.approx(estimator.predict_proba(images), abs=1e-6)


@pytest.mark.parametrize("name", ["VGG19", "InceptionV3", "ResNet152V2", "DenseNet201"])
def test_the_papers_names(name):
    assert zoo.configuration(name)["num_classes"] == 1000


@pytest.mark.parametrize(("wins", "losses"), [(3, 0), (12, 3), (7, 7), (900, 800)])
def test_mcnemar(wins, losses):
    hits = np.arange(wins + losses) < wins
    found = difference_p(hits, ~hits, np.arange(len(hits)))
    assert found == pytest.approx(binomtest(wins, wins + losses).pvalue)
    assert difference_p(hits.repeat(6), ~hits.repeat(6), np.arange(len(hits)).repeat(6)) > found / 4


def test_compare(cli, rivals, tmp_path, open_page, model_file):
    result = cli("compare", *rivals, "--json", "--report", tmp_path / "r.html").json
    paths = sorted(rivals[0].glob("*/*"))
    truth, models = np.array([p.parent.name for p in paths]), list(map(ss.load, rivals[1:]))
    a, b = (model.predict(paths) for model in models)
    assert [each["accuracy"] for each in result["models"]] == [
        (a == truth).mean(),
        (b == truth).mean(),
    ]
    assert result["agreement"][0][1] == result["pairs"][0]["agreement"] == (a == b).mean() < 1
    mean = sum(model.predict_proba(paths) for model in models)
    assert result["ensemble"]["accuracy"] == (models[0].classes_[mean.argmax(1)] == truth).mean()
    assert result["models"][0]["file_bytes"] == rivals[1].stat().st_size
    assert open_page(tmp_path / "r.html").inner_text("h1") == result["findings"][0]
    assert "pooled and shallow" in cli("compare", *rivals).out
    assert cli("compare", *rivals, model_file).refused("different classes")


def test_robustness(cli, tmp_path, open_page):
    blurs = {"good": 1.0, "rough": 0.6, "rougher": 0.4, "smooth": 2.0}
    labels = ["good", "good", *blurs] * 12
    write_classes(tmp_path / "data", [texture(blurs[c], i) for i, c in enumerate(labels)], labels)
    command = ("robustness", tmp_path / "data", "--counts", "20,40", "--json")
    plain = cli(*command, "--report", tmp_path / "r.html").json
    assert (plain["counts"], plain["scores"]["fractal"][1]["accuracy"]) == ([20, 40], 1)
    assert "100.0%" in open_page(tmp_path / "r.html").inner_text("table")
    unseen = cli(*command, "--withhold", "rougher").json["scores"]["fractal"][1]
    assert unseen["miss_rate"]["images"] == 12
    assert "fewer than 500" in cli(*command, "--counts", "500").err
    assert "must be one of" in cli(*command, "--withhold", "good").err


def test_a_survey_is_blind_and_its_answers_are_tallied(cli, rivals, tmp_path, open_page):
    cli("survey", "make", *rivals, "-o", tmp_path / "s.html", "--questions", 4)
    (key_file,) = tmp_path.glob("*.key.json")
    questions, text = (
        json.loads(key_file.read_text())["questions"],
        (tmp_path / "s.html").read_text(),
    )
    assert {each["kind"] for each in questions} == {"pair", "six", "rating"}
    assert not any(word in text for word in ("pooled", "shallow", ".png", "safetensors"))
    page = open_page(tmp_path / "s.html")
    page.click("button")
    assert page.inner_text("[role=status]") == "Not finished: question 1, 2, 3, 4."
    for number, question in enumerate(questions, 1):
        for index, picture in enumerate(question["pictures"]):
            assert (
                ss.load(rivals[0].with_name(picture["model"] + ".safetensors")).predict(
                    [picture["path"]]
                )
                != picture["label"]
            )
            if question["kind"] == "rating":
                page.get_by_label("Easy", exact=True).check()
                rated = picture["model"]
            elif picture["model"] == "pooled":
                page.check(f"[name=q{number}][value='{index}']")
    with page.expect_download() as download:
        page.click("button")
    for name in ("a.json", "copy.json"):
        download.value.save_as(tmp_path / name)
    result = cli("survey", "tally", *tmp_path.glob("*.json"), "--json").json
    assert result["respondents"] == 1
    assert [(r["model"], r["share"]) for r in result["results"]] == [("pooled", 1)] * 2 + [
        ("shallow", 0)
    ] * 2
    (rating,) = result["ratings"]
    assert (rating["model"], rating["easy"], rating["extremely_easy"]) == (rated, 1, 0)
    assert "Extremely easy" in cli("survey", "tally", *tmp_path.glob("*.json")).out
    assert cli("survey", "tally", tmp_path / "a.json").refused("name one key")
    assert cli("survey", "tally", key_file, tmp_path / "s.html").refused("neither")


def test_one_models_mistakes_can_be_rated(cli, rivals, tmp_path):
    cli("survey", "make", *rivals[:2], "-o", tmp_path / "s.html", "--questions", 3)
    (key_file,) = tmp_path.glob("*.key.json")
    key = json.loads(key_file.read_text())
    assert [each["kind"] for each in key["questions"]] == ["rating"] * 3

    def tally(*places):
        answers = {"format": "smallsight-survey-answers", "answers": [[x] for x in places]}
        (tmp_path / "a.json").write_text(json.dumps(key | answers))
        return cli("survey", "tally", key_file, tmp_path / "a.json", "--json")

    (rating,) = tally(0, 1, 4).json["ratings"]
    assert (rating["easy"], rating["extremely_easy"]) == pytest.approx((2 / 3, 1 / 3))
    assert tally(0, 1, 5).refused("does not fit")
