"""Reading users' text files, without turning their names into other names."""

import codecs
import re
from pathlib import Path

from smallsight.errors import InputError

LARGEST_TEXT = 256 << 20
BYTE_ORDER_MARKS = (  # UTF-32 comes first, since its mark begins with that of UTF-16
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
    ((codecs.BOM_UTF8,), "utf-8"),
)
# Nearly any bytes decode as Windows-1252. These are signs that they were not written in it.
NOT_WESTERN = re.compile(
    rb"""
    [\x81\x83\x88\x8d\x8f\x90\x98\x9d]                    # no character, or one that nobody types
    | [\x82\x86\x87\x89\x95\x99][A-Za-z]                  # the first byte of a Shift-JIS pair
    | [\x80-\x9f\xa1-\xff]{4}                             # a long run of accents and signs
    | (?<![A-Za-z\x80-\xff])[\x80-\x9f\xa1-\xff]{2,3}(?![A-Za-z\x80-\xff])  # a word of them alone
    | [\xc2-\xc5][\x80-\xbf] | [\xe2-\xef][\x80-\xbf]{2}  # a character in UTF-8
    """,
    re.VERBOSE,
)


def read_text(path: Path) -> str:
    """The text of a file in UTF-8, UTF-16 or Windows-1252, which Excel calls plain CSV in the West.

    Raises
    ------
    InputError
        If the file is in another encoding, or in several, since its names would be garbled.
    """
    if path.stat().st_size > LARGEST_TEXT:
        raise InputError(f"{path} is over {LARGEST_TEXT >> 20} MB, too large for a file of labels")
    content = path.read_bytes()
    marked = [encoding for marks, encoding in BYTE_ORDER_MARKS if content.startswith(marks)]
    try:
        return content.decode(marked[0] if marked else "utf-8").removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        if not marked and not NOT_WESTERN.search(content):
            return content.decode("cp1252")
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: the text is not in UTF-8, or mixes encodings, so its names "
            "would be garbled; save it as UTF-8 (in Excel: Save As, then CSV UTF-8)"
        ) from error
