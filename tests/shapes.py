"""Pictures whose right answers are known."""

import cv2
import numpy as np


def carpet(depth):
    cells = np.ones((1, 1), bool)
    for _ in range(depth):
        cells = np.kron([[1, 1, 1], [1, 0, 1], [1, 1, 1]], cells) > 0
    return cells


def pascal_triangle(side):
    y, x = np.mgrid[:side, :side]
    return (x & y) == 0


def equilateral_triangle(side):
    corners = np.array([[0, side - 1], [side - 1, side - 1], [side / 2, side * 0.134]])
    points = np.zeros((1, 2))
    for _ in range(11):
        points = ((points[:, None] + corners) / 2).reshape(-1, 2)
    cells = np.zeros((side, side), bool)
    cells[points[:, 1].astype(int), points[:, 0].astype(int)] = True
    return cells


def line(side, degrees):
    canvas, angle = np.zeros((side, side), np.uint8), np.radians(degrees)
    end = (round((side - 1) * np.cos(angle)), round((side - 1) * np.sin(angle)))
    return cv2.line(canvas, (0, 0), end, 1) > 0


def brownian_surface(side, dimension, seed=0):
    """An exact fractional Brownian surface, by Stein's (2002) circulant embedding."""
    power, random = 2 * (3 - dimension), np.random.default_rng(seed)
    reach = 1 if power <= 1.5 else 2
    beta = 0 if reach == 1 else power * (2 - power) / (3 * reach * (reach**2 - 1))
    c2 = (power - beta * (reach - 1) ** 2 * (reach + 2)) / 2
    c0 = beta * (reach - 1) ** 3 + 1 - c2
    step = 1 / (1.5 * side)  # the embedding is exact up to a distance of 1
    cells = round(2 * reach / step)
    axis = np.minimum(np.arange(cells), cells - np.arange(cells)) * step
    r = np.hypot(axis[:, None], axis)
    tail = beta * np.maximum(reach - r, 0) ** 3 / np.maximum(r, 1)
    spectrum = np.fft.rfft2(np.where(r <= 1, c0 - r**power + c2 * r**2, tail)).real.clip(0)
    field = np.fft.irfft2(np.sqrt(spectrum) * np.fft.rfft2(random.normal(size=r.shape)))
    tilt = random.normal(size=2) * np.sqrt(2 * c2)
    return field[:side, :side] + tilt[0] * axis[:side, None] + tilt[1] * axis[:side]


def texture(blur, seed, shape=(48, 48)):
    """Noise of a given grain, as bytes."""
    noise = np.random.default_rng(seed).normal(size=shape)
    grain = cv2.GaussianBlur(noise, (0, 0), blur)
    return np.clip(128 + 35 * grain / grain.std(), 0, 255).astype(np.uint8)


def textures(count, first_seed=0):
    """Images and labels of two easy classes."""
    labels = ["fine", "coarse"] * (count // 2)
    blurs = {"fine": 0.6, "coarse": 1.6}
    return [texture(blurs[label], first_seed + i) for i, label in enumerate(labels)], labels


def to_bytes(values):
    return np.rint((values - values.min()) / np.ptp(values) * 255).astype(np.uint8)


def depths(picture):
    """The same 8-bit picture as other cameras and programs would store it."""
    return {
        "12-bit, shifted": picture.astype(np.uint16) * 16,
        "12-bit, scaled": np.rint(picture * (4095 / 255)).astype(np.uint16),
        "16-bit": picture.astype(np.uint16) * 257,
        "float to 1": (picture / 255).astype(np.float32),
        "float to 255": picture.astype(np.float64),
        "int64": picture.astype(np.int64),
    }


def marked(count, first_seed=0, side=16):
    """Noise with a small mark somewhere: images, labels, and each mark's top left corner."""
    marks = {"ring": np.pad(np.zeros((2, 2)), 1, constant_values=255), "blot": np.zeros((4, 4))}
    images, labels, corners = [], ["ring", "blot"] * (count // 2), []
    for index, label in enumerate(labels):
        random = np.random.default_rng(first_seed + index)
        images.append(random.integers(90, 166, (side, side), np.uint8))
        top, left = random.integers(side - 3, size=2)
        images[-1][top : top + 4, left : left + 4] = marks[label]
        corners.append((top, left))
    return images, labels, corners


def part(seed, shape, defect=None, side=10):
    """A grainy surface, with a dark spot whose top left corner is ``defect``."""
    tile = texture(1, seed, (min(shape[0], 512), min(shape[1], 512))) // 2 + 80
    image = np.pad(tile, [(0, a - b) for a, b in zip(shape, tile.shape, strict=True)], "reflect")
    if defect is not None:
        image[defect[0] : defect[0] + side, defect[1] : defect[1] + side] //= 3
    return image


def parts(count, first_seed=0, shapes=((70, 90), (100, 72), (66, 130))):
    """Parts of mixed sizes, every other one with a spot: images, labels and the spots' corners."""
    images, labels, corners = [], ["good", "spot"] * (count // 2), []
    for index, label in enumerate(labels):
        seed, shape = first_seed + index, shapes[index // 2 % len(shapes)]
        corner = np.random.default_rng(seed).integers(-8, np.array(shape) - 2)
        corners.append(corner.clip(0, np.array(shape) - 10).tolist() if label == "spot" else None)
        images.append(part(seed, shape, corners[-1]))
    return images, labels, corners
