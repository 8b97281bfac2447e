from conftest import write_classes
from shapes import textures

HOSTILE = "<img src=x onerror=alert(1)> $\\frac$ 傷"


def test_report_shows_the_scores_and_mistakes(cli, tmp_path, open_page):
    images, labels = textures(60)
    labels = [HOSTILE if label == "fine" else label for label in labels]
    labels[0] = "coarse"
    write_classes(tmp_path / "data", images, labels)
    report = tmp_path / "report.html"
    result = cli(
        "train", tmp_path / "data", "-o", tmp_path / "m", "--json", "--report", report
    ).json
    page = open_page(report)
    assert page.inner_text("h1") == result["verdict"]
    cells = page.locator(".confusion td").all_inner_texts()
    assert cells == [str(count) for row in result["confusion"] for count in row]
    assert HOSTILE in page.inner_text(".classes")
    assert page.locator("img[alt='ROC curves']").count() == 1
    assert "coarse/000.png" in page.locator(".mistake").first.inner_text()
    assert page.locator(".mistake").first.locator("img").count() == 2
    assert str(tmp_path) not in report.read_text()


def test_report_of_one_class_without_mistakes(cli, tmp_path, model_file, open_page):
    images, labels = textures(8)
    write_classes(tmp_path / "data", images[::2], labels[::2])
    cli("evaluate", model_file, tmp_path / "data", "--report", tmp_path / "r.html")
    text = open_page(tmp_path / "r.html").inner_text("main")
    assert "all of one class" in text
    assert "There were none" in text
