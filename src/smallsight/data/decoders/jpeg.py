"""JPEG, by simplejpeg, which reports the damage that other decoders paint over in grey."""

import re
import struct

import simplejpeg

from smallsight.data.decoders.headers import require_modest_size, turn_upright
from smallsight.data.decoders.opencv import decode_with_opencv
from smallsight.errors import ImageError
from smallsight.pixels import Array

JPEG_SIGNATURE = b"\xff\xd8\xff"
APP1, START_OF_SCAN, END_OF_IMAGE = 0xE1, 0xDA, 0xD9
RESTART_MARKERS = range(0xD0, 0xD8)
ORIENTATION_TAG = 0x0112
# These are libjpeg's own words.
DAMAGE = re.compile("Corrupt JPEG data|Premature end|Inconsistent progression")
EXTRA_BYTES = re.compile(r"(\d+) extraneous bytes before marker 0x(\w\w)")


def decode_jpeg(content: bytes) -> Array:
    """The upright pixels of a JPEG file, with shape (H, W), or (H, W, 3) in RGB order."""
    try:
        height, width, colours, _ = simplejpeg.decode_jpeg_header(content)
        require_modest_size(height, width)
        image = simplejpeg.decode_jpeg(content, "GRAY" if colours == "Gray" else "RGB")
    except ImageError:
        raise
    except (ValueError, KeyError) as error:  # a KeyError is for a subsampling that it cannot name
        if _is_damage(str(error), content):
            raise ImageError(f"the image is damaged or cut off ({error})") from error
        return decode_with_opencv(content)  # it takes rare subsamplings, and cameras' quirks
    if colours in ("CMYK", "YCCK"):
        return decode_with_opencv(content)  # it knows that Adobe stores the inks inverted
    return turn_upright(image, _orientation(content))


def _is_damage(complaint: str, content: bytes) -> bool:
    """Whether pixels are lost. Cameras that pad their files draw a complaint too."""
    extra = EXTRA_BYTES.search(complaint)
    if extra is None:
        return DAMAGE.search(complaint) is not None
    count, marker = int(extra[1]), int(extra[2], 16)
    if marker == END_OF_IMAGE:
        # Padding repeats one byte. Anything else is image data that the decoder lost step with.
        end = content.find(b"\xff\xd9", content.rfind(b"\xff\xda"))
        return len(set(content[end - count : end])) > 1
    is_progressive = content.count(b"\xff\xda") > 2  # a thumbnail has a scan of its own
    return marker in RESTART_MARKERS or is_progressive


def _orientation(content: bytes) -> int:
    """The EXIF orientation, or 1, which is upright, where there is none that can be read."""
    place = 2
    try:
        while content[place] == 0xFF and content[place + 1] != START_OF_SCAN:
            if content[place + 1] == 0xFF:  # a fill byte
                place += 1
                continue
            marker, length = struct.unpack_from(">xBH", content, place)
            if marker == APP1 and content.startswith(b"Exif\0\0", place + 4):
                return _orientation_in(content[place + 10 : place + 2 + length])
            place += 2 + length
    except IndexError, struct.error:
        pass
    return 1


def _orientation_in(exif: bytes) -> int:
    order = "<" if exif.startswith(b"II") else ">"
    (directory,) = struct.unpack_from(order + "I", exif, 4)
    (count,) = struct.unpack_from(order + "H", exif, directory)
    for entry in range(count):
        tag, _, _, value = struct.unpack_from(order + "HHIH", exif, directory + 2 + 12 * entry)
        if tag == ORIENTATION_TAG:
            return value
    return 1
