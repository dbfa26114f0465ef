"""The error that users can fix themselves, and wording shared by its messages."""

import errno
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

EXIT_CODE = 2
OWN_LOOP = (
    'A script of another shape can call the plugins itself: see "A loop of your own" in docs/extending.md.'
)
NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class UserError(Exception):
    """Bad input or set-up. The command line shows its message and no traceback."""


def lack_of_space(error: BaseException | None) -> OSError | None:
    """The full disk, quota or limit on a file's size that led to `error`, if one did."""
    if error is None or (isinstance(error, OSError) and error.errno in NO_SPACE):
        return error
    return lack_of_space(error.__cause__ or error.__context__)


def check_format(subject: object, found: int, newest: int) -> None:
    """Refuse what a later release has stored."""
    if found > newest:
        raise UserError(f"{subject} has format {found}. Upgrade desed-plugins to open it.")


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that names the valid name nearest to `name`, or lists them all."""
    by_folded = {candidate.casefold(): candidate for candidate in valid}
    if nearest := get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean '{by_folded[nearest[0]]}'?"
    return f"Choose from: {listed(sorted(by_folded.values()), limit=20)}." if by_folded else "There are none."


def listed(names: Sequence[str], limit: int = 10) -> str:
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest
