"""The user's names in pictures."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from matplotlib import rc_context

MAX_NAME_LENGTH = 26


@contextmanager
def plain_text() -> Iterator[None]:
    """A dollar sign starts no formula, and a letter that the font lacks is a box without a warning."""
    with rc_context({"text.parse_math": False, "text.usetex": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def shortened(name: str) -> str:
    return name if len(name) <= MAX_NAME_LENGTH else f"{name[: MAX_NAME_LENGTH - 1]}…"
