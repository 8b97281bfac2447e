from conftest import write_classes
from shapes import marked, parts, textures

HOSTILE = "<img src=x onerror=alert(1)> $\\frac$ 傷"

TRAIN = ("train", "--method", "fractal")


def test_report_shows_the_scores_and_mistakes(cli, tmp_path, open_page):
    images, labels = textures(60)
    labels = [HOSTILE if label == "fine" else label for label in labels]
    labels[0] = "coarse"
    write_classes(tmp_path / "data", images, labels)
    report = tmp_path / "report.html"
    result = cli(*TRAIN, tmp_path / "data", "-o", tmp_path / "m", "--json", "--report", report).json
    page = open_page(report)
    assert page.inner_text("h1") == result["verdict"]
    cells = page.locator(".confusion td").all_inner_texts()
    assert cells == [str(count) for row in result["confusion"] for count in row]
    assert HOSTILE in page.inner_text(".classes")
    assert page.locator("img[alt='ROC curves']").count() == 1
    assert "coarse/000.png" in page.locator(".tile").first.inner_text()  # its label is wrong
    assert page.locator("#threshold").count() == 0  # no class is normal
    page.locator(".tile").first.click()
    assert page.locator("img[alt='Its fractal map']").count() == 1
    assert str(tmp_path) not in report.read_text()


def test_report_of_one_class_without_mistakes(cli, tmp_path, model_file, open_page):
    images, labels = textures(8)
    write_classes(tmp_path / "data", images[::2], labels[::2])
    cli("evaluate", model_file, tmp_path / "data", "--report", tmp_path / "r.html")
    page = open_page(tmp_path / "r.html")
    assert "all of one class" in page.inner_text("h1")
    assert "data, 4 images" in page.inner_text(".provenance")
    assert "model.safetensors" in page.inner_text(".provenance")
    page.select_option("#show", "errors")
    assert page.inner_text("#shown") == "There are none."


def test_a_patch_models_report_draws_the_papers_figures(cli, tmp_path, patch_file, open_page):
    write_classes(tmp_path / "data", *marked(20, first_seed=900)[:2])
    cli("evaluate", patch_file, tmp_path / "data", "--report", tmp_path / "r.html")
    page = open_page(tmp_path / "r.html")
    titles = " ".join(page.locator("h2").all_inner_texts())
    assert all(f"figure {n}" in titles for n in (3, 4, 5, 6, 7, 9))
    assert page.locator(".chart img").count() == 6
    assert page.locator(".example rect.seen").count() == 12


def test_the_slider_shows_each_sizes_patch(cli, tmp_path, patch_file, open_page):
    path, _ = write_classes(tmp_path, *marked(2, first_seed=900)[:2])
    result = cli("explain", patch_file, path, "--json", "--report", tmp_path / "r.html").json
    page = open_page(tmp_path / "r.html")
    assert f"Best of {result['mrp']['width']} px" in page.inner_text(".step:visible")
    page.fill("input[type=range]", "4")
    assert page.get_attribute(".step:visible .canvas rect[class]", "width") == "10"
    assert f"{result['confidence_by_size']['10']:.1%}" in page.inner_text(".step:visible")


def test_a_photo_models_reports_show_its_evidence(cli, tmp_path, photo_file, open_page):
    paths = write_classes(tmp_path / "data", *parts(16, first_seed=500)[:2])
    cli("evaluate", photo_file, tmp_path / "data", "--report", tmp_path / "r.html")
    page = open_page(tmp_path / "r.html")
    assert "Defects missed: 0.0% of 8" in page.inner_text(".facts")
    page.select_option("#labelled", "spot")
    assert page.locator(".tile:has(.box)").count() == 8
    assert page.locator("img[alt='Accuracy against patch size']").count() == 1
    cli("explain", photo_file, *paths[:2], "--report", tmp_path / "e.html")
    assert "needs no evidence" in open_page(tmp_path / "e.html").inner_text(".explained")
