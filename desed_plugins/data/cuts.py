"""Clip names that say from which recording a clip was cut, and where."""

import re
from typing import NamedTuple

from desed_plugins.data.clip_names import plain

# Each with its units in a second: AudioSet's names, then MAESTRO's.
CUT_FROM = (
    (re.compile(r"Y?([\w-]{11})_(\d+(?:\.\d+)?)_(\d+(?:\.\d+)?)\.\w+"), 1),
    (re.compile(r"(.+)-(\d{6})-(\d{6})\.\w+"), 100),
)
USUAL_LENGTH_S = 10
# An id is 64 bits in base64, which leaves its last character only 16 values.
YOUTUBE_ID = re.compile(r"[A-Za-z0-9_-]{10}[AEIMQUYcgkosw048]")
WORDS_AND_NUMBERS = re.compile(r"[A-Z]?[a-z_-]*[\d_-]*|[A-Z_-]*[\d_-]*")


class Cut(NamedTuple):
    recording: str
    start_s: float
    end_s: float

    def overlaps(self, other: "Cut") -> bool:
        return self.recording == other.recording and other.start_s < self.end_s and self.start_s < other.end_s


def cut_of(clip: str) -> Cut | None:
    """The numbers in a name may mean something else, such as a day and a take.

    So they count as times only if they span a clip's usual length, or if they follow a YouTube id.
    """
    for pattern, units_per_s in CUT_FROM:
        if match := pattern.fullmatch(clip):
            cut = Cut(match[1], float(match[2]) / units_per_s, float(match[3]) / units_per_s)
            length_s = cut.end_s - cut.start_s
            if abs(length_s - USUAL_LENGTH_S) < 0.1 or (length_s > 0 and _is_youtube_id(cut.recording)):
                return cut
    return None


def recording_of(clip: str) -> str:
    """A clip whose name gives no cut is a recording of its own."""
    return cut.recording if (cut := cut_of(clip)) else plain(clip)


def _is_youtube_id(name: str) -> bool:
    return bool(YOUTUBE_ID.fullmatch(name)) and not WORDS_AND_NUMBERS.fullmatch(name)
