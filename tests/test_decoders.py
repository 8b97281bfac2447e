"""Every ordinary file gives its true pixels, and a damaged one is named."""

import io
import struct

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

import smallsight as ss
from smallsight.data.folders import find_images
from smallsight.data.images import Encoded, measure

NOISE = np.random.default_rng(0).integers(0, 256, (40, 56, 3), np.uint8)
COLOUR = cv2.normalize(cv2.GaussianBlur(NOISE, (0, 0), 4), None, 0, 255, cv2.NORM_MINMAX)
GREY = COLOUR[..., 1].copy()
HALF = np.full_like(GREY, 128)


def read(content):
    return measure(Encoded("file", bytes(content)), lambda image: image)


def by_tifffile(pixels, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, pixels, **options)
    return file.getvalue()


def by_pillow(image, kind, **options):
    file = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(
        file, kind, **options
    )
    return file.getvalue()


def error_of(found, expected):
    assert found.shape == np.shape(expected)
    return abs(found.astype(float) - np.asarray(expected)).max()


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "u4", "f2", "f4", "f8"])
def test_tiffs_of_any_layout_compression_and_byte_order(dtype):
    random = np.random.default_rng(1)
    for _ in range(16):
        pixels = [GREY, COLOUR][random.integers(2)].astype(dtype)
        planar = pixels.ndim == 3 and random.random() < 0.5
        compression = random.choice([None, "lzw", "zlib", "zstd", "lzma", "packbits"])
        content = by_tifffile(
            np.moveaxis(pixels, -1, 0) if planar else pixels,
            photometric="rgb" if pixels.ndim == 3 else "minisblack",
            planarconfig="separate" if planar else None,
            compression=compression,
            predictor=compression in ("lzw", "zlib") and dtype in ("u1", "u2", "f4"),
            byteorder=random.choice(["<", ">"]),
            bigtiff=random.random() < 0.3,
            **[{}, {"tile": (16, 16)}, {"rowsperstrip": 7}][random.integers(3)],
        )
        found = read(content)
        assert found.dtype == np.dtype(dtype)
        assert np.array_equal(found, pixels)


WIDE = GREY.astype("u2") * 257
TWELVE = GREY.astype("u2") * 16
COLORMAP = np.random.default_rng(2).integers(0, 256, (3, 256)).astype("u2")
INKS = np.dstack([255 - COLOUR, HALF * 0])
TIFFS = {
    "white is zero": (65535 - WIDE, {"photometric": "miniswhite"}, WIDE, 0),
    "1 bit": (GREY > 99, {"photometric": "minisblack"}, (GREY > 99) * 255, 0),
    "1 bit, white is zero": (GREY > 99, {"photometric": "miniswhite"}, (GREY <= 99) * 255, 0),
    "4 bits": (GREY // 16, {"bitspersample": 4}, GREY // 16 * 17, 0),
    "12 bits": (TWELVE, {"bitspersample": 12}, TWELVE, 0),
    "12 bits, white is zero": (4095 - TWELVE, {"bitspersample": 12, "photometric": 0}, TWELVE, 0),
    "grey and alpha": (np.dstack([WIDE, WIDE // 2]), {"extrasamples": [2]}, WIDE, 0),
    "alpha": (np.dstack([COLOUR, HALF]), {"extrasamples": [2]}, COLOUR, 0),
    "premultiplied": (np.dstack([COLOUR // 2, HALF]), {"extrasamples": [1]}, COLOUR, 2),
    "palette": (GREY, {"colormap": COLORMAP * 257}, COLORMAP.T[GREY], 0),
    "inks": (INKS.astype("u2") * 257, {"photometric": "separated"}, COLOUR.astype("u2") * 257, 0),
    "three bands": (COLOUR, {"photometric": "minisblack", "planarconfig": "contig"}, COLOUR, 0),
    "jpeg": (COLOUR, {"compression": "jpeg", "compressionargs": {"level": 100}}, COLOUR, 16),
    "jpeg 2000": (WIDE, {"compression": "jpeg2000"}, WIDE, 0),
}


@pytest.mark.parametrize("name", TIFFS)
def test_what_a_tiffs_samples_mean(name):
    stored, options, expected, tolerance = TIFFS[name]
    assert error_of(read(by_tifffile(stored, **options)), expected) <= tolerance


@pytest.mark.parametrize(
    ("mode", "compression"),
    [("1", name) for name in ("raw", "group3", "group4", "tiff_ccitt")]
    + [("YCbCr", name) for name in ("raw", "tiff_lzw", "jpeg")]
    + [("RGB", "jpeg"), ("L", "jpeg"), ("LA", "raw"), ("P", "tiff_lzw"), ("CMYK", "raw")],
)
@pytest.mark.parametrize("orientation", [1, 6])
def test_tiffs_from_pillow(mode, compression, orientation):
    image = Image.fromarray(COLOUR).convert(mode)
    expected = np.asarray(image.convert("L" if mode in ("1", "L", "LA") else "RGB"))
    options = {"quality": 100} if compression == "jpeg" else {}
    content = by_pillow(
        image, "tiff", compression=compression, tiffinfo={274: orientation}, **options
    )
    assert error_of(read(content), np.rot90(expected, -(orientation == 6))) <= 4


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    exif.endian = "<>"[orientation % 2]
    content = by_pillow(COLOUR, "jpeg", exif=exif, quality=100, subsampling=0)
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    assert error_of(read(content), expected) <= 1
    content = by_tifffile(COLOUR, extratags=[(274, "H", 1, orientation)])
    assert error_of(read(content), expected) <= 4


def pages(*written):
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        for pixels, options in written:
            writer.write(pixels, **options)
    return file.getvalue()


def test_thumbnails_and_pyramid_levels_are_not_pages():
    small, reduced = COLOUR[::2, ::2], {"subfiletype": 1}
    for content in (
        pages((COLOUR, {}), (small, reduced)),
        pages((COLOUR, {}), (small, {}), (COLOUR[::4, ::4], {})),
        pages((small, reduced), (COLOUR, {})),
        pages((COLOUR, {"subifds": 1}), (small, reduced)),
        pages((small, {"subifds": 1, **reduced}), (COLOUR, {})),
    ):
        assert np.array_equal(read(content), COLOUR)


def test_a_stack_is_not_its_first_page():
    stack, frames = np.stack([GREY, ~GREY] * 3), [Image.fromarray(~COLOUR)]
    stacks = [
        by_tifffile(stack),
        by_tifffile(stack, imagej=True, truncate=True),
        by_tifffile(stack, volumetric=True, tile=(2, 16, 16)),
        pages((GREY, {}), (GREY[:30], {})),
    ]
    for kind in ("tiff", "png", "webp", "gif"):
        stacks.append(by_pillow(COLOUR, kind, save_all=True, append_images=frames))
    for content in stacks:
        with pytest.raises(ss.ImageError, match="several pages"):
            read(content)
    whole = pages((GREY, {"metadata": None}), (GREY, {"metadata": None}))
    with pytest.raises(ss.ImageError, match="cut off"):
        read(whole[: len(whole) // 2 - 8].ljust(len(whole) // 2 - 8))


@pytest.mark.parametrize("progressive", [False, True])
def test_damaged_jpegs_are_named(progressive):
    whole = by_pillow(np.tile(NOISE, (3, 3, 1)), "jpeg", progressive=progressive)
    third = len(whole) // 3
    for content in (
        whole[:third] + whole[third + 900 :],
        whole[:third] + b"\xff\xd9",
        whole[:third] + bytes(900) + whole[third + 900 :],
        whole[:third],
    ):
        with pytest.raises(ss.ImageError, match=r"file: .*damaged"):
            read(content)


def test_sound_jpegs_give_the_usual_pixels():
    whole = by_pillow(COLOUR, "jpeg")
    tables = whole.index(b"\xff\xdb")
    files = [
        whole + b"a camera's trailer",
        whole[:-2] + bytes(64) + whole[-2:],
        whole[:tables] + b"\0\0" + whole[tables:],
        by_pillow(GREY, "jpeg"),
        by_pillow(Image.fromarray(COLOUR).convert("CMYK"), "jpeg"),
    ]
    for factor in (0x411111, 0x121111, 0x211111, 0x111111):
        files.append(cv2.imencode(".jpg", COLOUR, [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, factor])[1])
    for content in files:
        usual = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_ANYCOLOR)
        assert error_of(read(content), usual[..., ::-1] if usual.ndim == 3 else usual) == 0


def test_huge_images_are_refused_by_their_headers():
    jpeg = bytearray(by_pillow(GREY, "jpeg"))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, 60_000, 60_000)
    png = bytearray(by_pillow(GREY, "png"))
    struct.pack_into(">II", png, 16, 20_000, 20_000)
    file = io.BytesIO(by_tifffile(GREY, metadata=None))
    with tifffile.TiffFile(file) as tiff:
        for tag in ("ImageWidth", "ImageLength"):
            tiff.pages[0].tags[tag].overwrite(60_000)
    for content in (jpeg, png, file.getvalue()):
        with pytest.raises(ss.ImageError, match="too large"):
            read(content)


@pytest.mark.parametrize("kind", ["jpeg", "tiff", "png", "gif"])
def test_any_damage_gives_an_image_or_an_image_error(kind):
    random, whole, refused = np.random.default_rng(3), by_pillow(COLOUR, kind), 0
    for _ in range(60):
        content = np.frombuffer(whole, np.uint8).copy()
        content[random.integers(10, 260, 2)] = random.integers(0, 256, 2)
        try:
            assert read(content).ndim in (2, 3)
        except ss.ImageError:
            refused += 1
    assert refused or kind == "gif"


def test_other_formats_are_read_or_named(tmp_path, caplog):
    for name in ("a.pnm", "b.j2k", "c.gif", "d.tga"):
        Image.fromarray(GREY).save(tmp_path / name)
    for name in ("e.exr", "f.NEF", "g.raw", "notes.txt", "README"):
        (tmp_path / name).touch()
    found = find_images([tmp_path])
    assert len(found) == 3
    assert all(np.array_equal(np.atleast_3d(ss.read_image(path))[..., 0], GREY) for path in found)
    assert [message.split()[4] for message in caplog.messages] == [".tga", ".exr", ".nef", ".raw"]


def test_arrays_come_in_native_byte_order():
    found = measure(WIDE.astype(">u2"), lambda image: image)
    assert found.dtype == np.uint16
    assert np.array_equal(found, WIDE)


def test_a_name_that_no_file_can_have():
    with pytest.raises(ss.ImageError, match="no file can"):
        ss.read_image("a\0.png")
