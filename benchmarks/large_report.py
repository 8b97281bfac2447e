"""The size of a report of many images, and the time to write it, open it and use it.

The images are repeated up to the count. It needs playwright and Chromium.

python benchmarks/large_report.py model.safetensors photos --count 10000
"""

import argparse
import shutil
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

from playwright.sync_api import sync_playwright

import smallsight as ss
from smallsight.report.predictions import write_predictions

ACTIONS = {
    "sort by name": "sort.value = 'name'; sort.onchange()",
    "turn a page": "document.getElementById('next-page').click()",
    "move the slider": "cut.value = 0.1; cut.oninput()",
    "enlarge": "document.querySelector('.tile').click()",
    "label": "document.querySelector('#choices button').click()",
}


def time_in_browser(report):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        started = time.perf_counter()
        page.goto(report.as_uri())
        page.wait_for_selector(".tile")
        print(f"open: {time.perf_counter() - started:.1f} s")
        for name, action in ACTIONS.items():
            script = f"{{const t = performance.now(); {action}; document.body.offsetTop;"
            print(
                f"{name}: {page.evaluate(f'() => {script} return performance.now() - t}}'):.0f} ms"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="one with a normal class")
    parser.add_argument("images", nargs="+")
    parser.add_argument("--count", type=int, default=10_000)
    options = parser.parse_args()
    found = ss.predict(options.model, options.images)
    records = list(islice(cycle(found.records), options.count))
    sources = list(islice(cycle(found.sources), options.count))
    with tempfile.TemporaryDirectory() as folder:
        report, started = Path(folder, "report.html"), time.process_time()
        write_predictions(report, found.model, records, sources)
        seconds, size = time.process_time() - started, report.stat().st_size / 1e6
        print(f"write: {seconds:.1f} s of CPU for {options.count:,} images, {size:.1f} MB")
        time_in_browser(report)


if __name__ == "__main__":
    main()
