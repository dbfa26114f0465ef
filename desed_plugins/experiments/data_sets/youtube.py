"""AudioSet's clips: yt-dlp fetches a video's audio from YouTube, and FFmpeg decodes it."""

import logging
import re
from collections.abc import Sequence
from enum import Enum, auto
from functools import partial
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from desed_plugins.data.audio import write_wav
from desed_plugins.data.clips import find_clips
from desed_plugins.data.probing import Fault
from desed_plugins.errors import UserError, listed
from desed_plugins.experiments.data_sets.workers import in_processes
from desed_plugins.files import scratch_folder

WATCH = "https://www.youtube.com/watch?v="
CLIP_NAME = re.compile(r"Y([\w-]{11})_(\d+\.\d+)_(\d+\.\d+)\.wav")
# As the desed package writes them, and the hosts' configs expect them.
SAMPLE_RATE = 44100
# 10 s of 16-bit stereo.
CLIP_BYTES = 10 * SAMPLE_RATE * 4
# YouTube sets challenges in JavaScript, which yt-dlp solves by running yt-dlp-ejs in Deno.
PACKAGES = ("av", "yt_dlp", "yt_dlp_ejs", "deno")
GONE = re.compile(
    r"unavailable|not available|no longer|private|removed|terminated|copyright|your age|your country|members",
    re.I,
)
# YouTube also says "unavailable" when it is asked too much.
TEMPORARY = re.compile(r"try again later|HTTP Error (429|5)|temporar|not a bot|captcha|format is not", re.I)
MAX_FAILURES_IN_A_ROW = 25


class Cause(Enum):
    GONE = auto()
    FETCHING = auto()
    DECODING = auto()


class Failure(NamedTuple):
    cause: Cause
    reason: str


ADVICE = {
    Cause.FETCHING: 'Check the connection, wait, or run: pip install --upgrade "yt-dlp[default,deno]"',
    Cause.DECODING: "The audio arrived, but could not be decoded. Try: pip install --upgrade av",
}


def check_tools() -> None:
    if lacking := [name for name in PACKAGES if not find_spec(name)]:
        raise UserError(
            f"Clips from YouTube need these packages: {', '.join(lacking)}. In your clone of desed_plugins, "
            'run: pip install ".[download]"'
        )


def is_gone(reason: str) -> bool:
    """Whether yt-dlp's message says that asking again from here is of no use."""
    return bool(GONE.search(reason) and not TEMPORARY.search(reason))


def still_wanted(clips: Sequence[str], folder: Path) -> list[str]:
    if strange := [clip for clip in clips if not CLIP_NAME.fullmatch(clip)]:
        raise UserError(f"These are not names of AudioSet clips: {listed(strange)}")
    return [clip for clip, file in find_clips(clips, [folder]).items() if isinstance(file, Fault)]


def fetch_clips(wanted: Sequence[str], folder: Path, n_jobs: int) -> dict[str, Failure]:
    """Returns the clips that could not be had."""
    folder.mkdir(parents=True, exist_ok=True)
    lacking, n_failures = {}, 0
    with in_processes(partial(_fetch, folder.absolute()), wanted, n_jobs, folder.name) as failures:
        for clip, failure in zip(wanted, failures, strict=True):
            if failure:
                lacking[clip] = failure
            n_failures = n_failures + 1 if failure and failure.cause is not Cause.GONE else 0
            if failure and n_failures == MAX_FAILURES_IN_A_ROW:
                raise UserError(
                    f"{n_failures} clips in a row failed, although they are not gone. "
                    f"The last: {failure.reason}\n{ADVICE[failure.cause]}\nRun the command again to go on."
                )
    return lacking


def _fetch(folder: Path, clip: str) -> Failure | None:
    """Any exception of the two libraries is caught, since one odd video must not end hours of work."""
    ((video, start_s, end_s),) = CLIP_NAME.findall(clip)
    with scratch_folder(folder) as scratch:
        try:
            path = _download(video, scratch)
        except Exception as error:
            reason = _one_line(error)
            return Failure(Cause.GONE if is_gone(reason) else Cause.FETCHING, reason)
        try:
            samples = _excerpt(path, float(start_s), float(end_s))
        except Exception as error:
            reason = _one_line(error).replace(str(path), path.name)
            return Failure(Cause.DECODING, f"Cannot decode the audio: {reason}")
    if (folder / clip).exists():
        (folder / clip).replace(folder / f"{clip}.damaged")
    write_wav(folder / clip, samples, SAMPLE_RATE)
    return None


def _download(video: str, folder: Path) -> Path:
    import deno
    import yt_dlp

    # Its errors are raised as well as logged, and any output would break the progress bar.
    silent = logging.getLogger(f"{__name__}.yt_dlp")
    silent.disabled = True
    options = {
        "format": "bestaudio/best",
        "paths": {"home": str(folder)},
        "outtmpl": "audio.%(ext)s",
        "logger": silent,
        "color": "never",
        "js_runtimes": {"deno": {"path": deno.find_deno_bin()}},
        "retries": 3,
        "fragment_retries": 3,
        # A gap would move all later audio away from its labels.
        "skip_unavailable_fragments": False,
        # Or the file would depend on whether the program ffmpeg is installed.
        "fixup": "never",
    }
    with yt_dlp.YoutubeDL(options) as downloader:
        return Path(downloader.extract_info(WATCH + video)["requested_downloads"][0]["filepath"])


def _excerpt(path: Path, start_s: float, end_s: float) -> np.ndarray:
    """(samples, channels) at SAMPLE_RATE, and shorter than asked if the audio ends early.

    Samples are counted from the start, since seeking in webm is exact only to a millisecond.
    """
    import av

    start, end = round(start_s * SAMPLE_RATE), round(end_s * SAMPLE_RATE)
    resampler, position, blocks = av.AudioResampler("flt", rate=SAMPLE_RATE), 0, []
    with av.open(str(path)) as container:
        # None flushes the resampler.
        frames = (
            it for frame in chain(container.decode(audio=0), [None]) for it in resampler.resample(frame)
        )
        for frame in frames:
            if position + frame.samples > start:
                block = frame.to_ndarray().reshape(frame.samples, -1)
                blocks.append(block[max(0, start - position) : end - position])
            if (position := position + frame.samples) >= end:
                break
    if not blocks:
        raise ValueError(f"It ends at {position / SAMPLE_RATE:.1f} s, before the clip starts.")
    return np.concatenate(blocks)


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split()) or type(error).__name__
