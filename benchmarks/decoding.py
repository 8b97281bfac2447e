"""Time the decoding of image files beside OpenCV's, and compare the pixels.

Usage: python benchmarks/decoding.py FOLDER...
"""

import sys
import time
from pathlib import Path

import cv2
import numpy as np

from smallsight.data.decoders import decode
from smallsight.data.folders import find_images


def by_opencv(content):
    image = cv2.imdecode(
        np.frombuffer(content, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
    )
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB, dst=image) if image.ndim == 3 else image


def microseconds_each(decoder, files):
    start = time.process_time()
    for content in files:
        decoder(content)
    return (time.process_time() - start) / len(files) * 1e6


cv2.setNumThreads(1)
for folder in sys.argv[1:]:
    paths = find_images([folder])
    files = [Path(path).read_bytes() for path in paths[:: max(len(paths) // 300, 1)]]
    equal = sum(np.array_equal(decode(content), by_opencv(content)) for content in files)
    ours = min(microseconds_each(decode, files) for _ in range(3))
    theirs = min(microseconds_each(by_opencv, files) for _ in range(3))
    print(f"{folder}: {ours:.0f} us of CPU, OpenCV {theirs:.0f}; {equal} of {len(files)} equal")
