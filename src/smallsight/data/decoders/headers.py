"""What the headers of all formats have in common: a size, an orientation and a page count."""

import numpy as np

from smallsight.errors import MOST_PIXELS, ImageError
from smallsight.pixels import Array

TOO_LARGE = (
    f"the image is too large: over {MOST_PIXELS // 10**6} megapixels, or more than memory holds"
)
SEVERAL_PAGES = "the file holds several pages or frames, not one image; save each as its own file"


def require_modest_size(height: int, width: int) -> None:
    """Refuse a huge image by its header, since a tiny file can declare one."""
    if height * width > MOST_PIXELS:
        raise ImageError(TOO_LARGE)


def turn_upright(image: Array, orientation: int) -> Array:
    """A view of ``image`` as it is meant to be seen, by its TIFF or EXIF orientation, 1 to 8.

    Examples
    --------
    >>> turn_upright(np.array([[1, 2], [3, 4]]), 6).tolist()  # a quarter turn clockwise
    [[3, 1], [4, 2]]
    """
    if orientation in (5, 6, 7, 8):
        image = np.swapaxes(image, 0, 1)
    if orientation in (2, 3, 6, 7):
        image = image[:, ::-1]
    if orientation in (3, 4, 7, 8):
        image = image[::-1]
    return image
