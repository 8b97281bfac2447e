"""The fractal measurements beside the fastest other packages.

pip install torch freeaeon-fractal==1.0.5 boxcounting==1.0.0.3
python benchmarks/fractal_kernels.py
"""

from functools import partial

import cv2
import numpy as np
from boxcounting import boxCount
from FreeAeonFractal.FAImageFD import CFAImageFD
from FreeAeonFractal.FAImageFDGPU import CFAImageFDGPU
from timing import row, seconds

import smallsight as ss

QUIET = {"with_progress": False}


def picture(side: int) -> np.ndarray:
    noise = np.random.default_rng(side).standard_normal((side, side), np.float32)
    return cv2.normalize(cv2.blur(noise, (5, 5)), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)


def peer_zfrac(image: np.ndarray) -> None:
    for window in (4, 8, 16, 32, 64, 128):  # it raises at 2, so it does a quarter of the windows
        tiles = image.reshape(256 // window, window, -1, window).swapaxes(1, 2)
        CFAImageFDGPU.get_batch_dbc(list(tiles.reshape(-1, window, window)), device="cpu", **QUIET)


def compare(job: str, ours: float, peer: str, theirs: float) -> None:
    row(job, f"{ours * 1e3:.3f} ms", peer, f"{theirs * 1e3:.2f} ms", f"{theirs / ours:,.1f}x")


def main() -> None:
    row("Job", "smallsight", "Peer", "Its time", "Ratio")
    small = picture(256)
    ours = seconds(lambda: ss.zfrac(small), 201)
    compare("`zfrac`, 256x256", ours, "freeaeon-fractal", seconds(lambda: peer_zfrac(small)))
    for side in (256, 1024):
        grey = picture(side)
        peers = (
            partial(CFAImageFDGPU.get_batch_dbc, [grey], device="cpu", **QUIET),
            partial(CFAImageFD.get_batch_dbc, [grey], **QUIET),
        )
        ours = seconds(partial(ss.fractal_dimension, grey), 51)
        compare(
            f"Grey dimension, {side}x{side}", ours, "freeaeon-fractal", min(map(seconds, peers))
        )
        mask = grey > 140
        ours = seconds(partial(ss.fractal_dimension, mask), 51)
        theirs = seconds(lambda mask=mask: boxCount(mask).calculateBoxCount(), 51)
        compare(f"Binary dimension, {side}x{side}", ours, "boxcounting", theirs)

    print()
    row("Side", "`zfrac`", "A pixel")
    for side in (256, 1024, 3000, 4096, 8192):
        taken = seconds(partial(ss.zfrac, picture(side)))
        row(side, f"{taken * 1e3:.2f} ms", f"{taken / side**2 * 1e9:.2f} ns")


if __name__ == "__main__":
    main()
