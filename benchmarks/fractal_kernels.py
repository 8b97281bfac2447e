"""The fractal measurements beside the fastest other packages, in CPU time on one thread.

pip install torch porespy==3.3.0 freeaeon-fractal==1.0.5 boxcounting==1.0.0.3
OMP_NUM_THREADS=1 python benchmarks/fractal_kernels.py
"""

import time
from functools import partial, reduce

import cv2
import numpy as np
import porespy
from boxcounting import boxCount
from FreeAeonFractal.FAImageFD import CFAImageFD
from FreeAeonFractal.FAImageFDGPU import CFAImageFDGPU
from FreeAeonFractal.FAImageMFS import CFAImageMFS
from FreeAeonFractal.FAImageMFSGPU import CFAImageMFSGPU
from timing import row, seconds

import smallsight as ss

QUIET = {"with_progress": False}
ORDERS = np.linspace(-5, 5, 51)  # freeaeon-fractal's default
cpu_seconds = partial(seconds, clock=time.process_time)


def picture(side: int) -> np.ndarray:
    noise = np.random.default_rng(side).standard_normal((side, side), np.float32)
    return cv2.normalize(cv2.blur(noise, (5, 5)), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)


def porous_volume(side: int) -> np.ndarray:
    """Pores about eight voxels wide, which fill a third of a cube."""
    coarse = np.random.default_rng(0).random((side // 8, side // 8, side // 8), np.float32)
    planes = np.stack([cv2.resize(plane, (side, side)) for plane in coarse])
    return cv2.resize(planes.reshape(len(planes), -1), (side**2, side)).reshape((side,) * 3) < 0.42


def peer_zfrac(image: np.ndarray) -> None:
    for window in (4, 8, 16, 32, 64, 128):  # it raises at 2, so it does a quarter of the windows
        tiles = image.reshape(256 // window, window, -1, window).swapaxes(1, 2)
        CFAImageFDGPU.get_batch_dbc(list(tiles.reshape(-1, window, window)), device="cpu", **QUIET)


def compare(job: str, ours: float, peer: str, theirs: float) -> None:
    row(job, f"{ours * 1e3:.3f} ms", peer, f"{theirs * 1e3:.2f} ms", f"{theirs / ours:,.1f}x")


def dimensions() -> None:
    for side in (256, 1024):
        grey = picture(side)
        peers = (
            partial(CFAImageFDGPU.get_batch_dbc, [grey], device="cpu", **QUIET),
            partial(CFAImageFD.get_batch_dbc, [grey], **QUIET),
        )
        ours = cpu_seconds(partial(ss.fractal_dimension, grey), 51)
        theirs = min(map(cpu_seconds, peers))
        compare(f"Grey dimension, {side}x{side}", ours, "freeaeon-fractal", theirs)
        mask = grey > 140
        ours = cpu_seconds(partial(ss.fractal_dimension, mask), 51)
        theirs = cpu_seconds(lambda mask=mask: boxCount(mask).calculateBoxCount(), 51)
        compare(f"Binary dimension, {side}x{side}", ours, "boxcounting", theirs)

    volume = porous_volume(512)
    porespy.settings.tqdm["disable"] = True
    ours = cpu_seconds(partial(ss.measure_dimension, volume), 3)
    theirs = cpu_seconds(partial(porespy.metrics.boxcount, volume), 1)
    compare("Binary dimension, 512x512x512", ours, "PoreSpy", theirs)


def spectra() -> None:
    cascade = reduce(np.kron, [np.array([[0.4, 0.3], [0.2, 0.1]])] * 10)
    cascade *= np.random.default_rng(0).uniform(0.9, 1.1, cascade.shape)  # no two masses alike
    for name, image in (("8-bit", picture(1024)), ("floats", cascade)):
        peers = (
            lambda image=image: CFAImageMFS(image, q_list=ORDERS, **QUIET).get_mfs(),
            lambda image=image: CFAImageMFSGPU(
                image, q_list=ORDERS, device="cpu", **QUIET
            ).get_mfs(),
        )
        ours = cpu_seconds(partial(ss.multifractal_spectrum, image, ORDERS))
        theirs = min(cpu_seconds(peer, 1) for peer in peers)
        compare(f"Spectrum at 51 orders, 1024x1024, {name}", ours, "freeaeon-fractal", theirs)


def main() -> None:
    cv2.setNumThreads(1)
    row("Job", "smallsight", "Peer", "Its time", "Ratio")
    small = picture(256)
    ours = cpu_seconds(lambda: ss.zfrac(small), 201)
    compare("`zfrac`, 256x256", ours, "freeaeon-fractal", cpu_seconds(lambda: peer_zfrac(small), 3))
    dimensions()
    spectra()

    print()
    row("Side", "`zfrac`", "A pixel")
    for side in (256, 1024, 3000, 4096, 8192):
        taken = cpu_seconds(partial(ss.zfrac, picture(side)))
        row(side, f"{taken * 1e3:.2f} ms", f"{taken / side**2 * 1e9:.2f} ns")


if __name__ == "__main__":
    main()
