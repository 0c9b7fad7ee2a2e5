"""Users' text: to and from the bytes that TensorFlow holds, and made safe to print."""

import re
import reprlib

from tfops.errors import ArgumentValueError


def to_text(data: bytes) -> str:
    """Bytes that are not UTF-8 become surrogate escapes, which `to_bytes` turns back."""
    return data.decode(errors="surrogateescape")


def to_bytes(text: str | bytes) -> bytes:
    try:
        return text.encode(errors="surrogateescape") if isinstance(text, str) else text
    except UnicodeEncodeError as error:
        raise ArgumentValueError(
            f"{reprlib.repr(text)} is not valid text: {error.reason}"
        ) from None


def printable(text: str) -> str:
    """Returns text with the characters escaped that a terminal would obey, or an editor hide."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


WIDE_TEXT = "is text in UTF-16 or UTF-32; save it as UTF-8"


def is_wide(data: bytes) -> bool:
    """For messages: whether a file that could not be read starts as such text does."""
    return bool(re.match(rb"\xff\xfe|\0{0,2}\xfe\xff|\0?(?:[\t-~]\0){4}", data))
