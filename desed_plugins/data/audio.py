"""Audio files, in any format that libsndfile reads."""

import wave
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile
import soxr

from desed_plugins.data.clip_names import AUDIO_SUFFIXES
from desed_plugins.errors import UserError
from desed_plugins.files import atomic_path

UNREADABLE_SUFFIXES = {".m4a", ".aac", ".mp4", ".webm", ".wma"}
BLOCK_FRAMES = 2**18


def list_audio(folder: Path, suffixes: Collection[str] = AUDIO_SUFFIXES) -> list[Path]:
    """The audio files in `folder`, by name. Hidden ones, such as macOS's `._` twins, are not audio."""
    files = (path for path in folder.glob("[!.]*") if path.suffix.lower() in suffixes)
    return sorted(files, key=lambda path: path.name)


def audio_under(folder: Path, suffixes: Collection[str] = AUDIO_SUFFIXES) -> list[Path]:
    """Those of `folder` and of the folders in it, at any depth. It is an error if there are none."""
    every = sorted(folder.glob("**/"))
    visible = (it for it in every if not any(part.startswith(".") for part in it.relative_to(folder).parts))
    if not (found := [path for inner in visible for path in list_audio(inner, suffixes)]):
        raise UserError(f"{folder} holds no audio in a format that is read.")
    return found


def read_mono(path: Path, sample_rate: int) -> np.ndarray:
    """(samples,) float32 at `sample_rate`."""
    with _opened(path) as file:
        return _mono(file, file.frames, sample_rate)


def read_excerpt(path: Path, sample_rate: int, start: int, n_samples: int) -> np.ndarray:
    """Like `read_mono(...)[start : start + n_samples]`, without reading the rest of a long recording."""
    with _opened(path) as file:
        # Seeking in an MP3 spoils the frames that follow.
        if file.format == "MP3":
            return _mono(file, file.frames, sample_rate)[start : start + n_samples]
        # From a whole second, where both rates have a sample, and with room for the resampler's edges.
        first_s = max(0, start // sample_rate - 1)
        skipped = start - first_s * sample_rate
        file.seek(min(first_s * file.samplerate, file.frames))
        n_frames = ((skipped + n_samples) // sample_rate + 2) * file.samplerate
        return _mono(file, n_frames, sample_rate)[skipped : skipped + n_samples]


def read_blocks(path: Path, sample_rate: int) -> Iterator[np.ndarray]:
    """What `read_mono` gives, piece by piece."""
    with _opened(path, _Unseekable) as file:
        stream = (
            soxr.ResampleStream(file.samplerate, sample_rate, 1) if file.samplerate != sample_rate else None
        )
        is_last = False
        while not is_last:
            block = _mono(file, BLOCK_FRAMES, file.samplerate)
            is_last = len(block) < BLOCK_FRAMES
            yield stream.resample_chunk(block, is_last) if stream else block


def resample(samples: np.ndarray, rate: int, new_rate: int) -> np.ndarray:
    """`samples` is (samples,) or (samples, channels)."""
    return samples if rate == new_rate else soxr.resample(samples, rate, new_rate)


def duration_s(path: Path) -> float:
    """0 for a file that is missing or is not audio."""
    try:
        with soundfile.SoundFile(path) as file:
            return float(file.frames / file.samplerate)
    except soundfile.LibsndfileError:
        return 0.0


def write_wav(path: Path, samples: np.ndarray, sample_rate: int, subtype: str = "PCM_16") -> None:
    with atomic_path(path) as scratch:
        soundfile.write(scratch, samples, sample_rate, subtype, format="WAV")


def write_pcm16(path: Path, samples: np.ndarray, sample_rate: int) -> None:
    """For many mono files in a folder that is itself atomic: `write_wav` waits for the disk after each."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, sample_rate, len(samples), "NONE", ""))
        file.writeframes(np.rint(samples * 2**15).clip(-(2**15), 2**15 - 1).astype(np.int16).data)


class _Unseekable(soundfile.SoundFile):
    """soundfile seeks after every read, which in an MP3 spoils the frames that follow."""

    def seekable(self) -> bool:
        return False


@contextmanager
def _opened(
    path: Path, kind: type[soundfile.SoundFile] = soundfile.SoundFile
) -> Iterator[soundfile.SoundFile]:
    try:
        with kind(path) as file:
            yield file
    except soundfile.LibsndfileError as error:
        raise UserError(f"Cannot read {path} as audio: {error.error_string}") from None


def _mono(file: soundfile.SoundFile, n_frames: int, sample_rate: int) -> np.ndarray:
    samples = file.read(n_frames, dtype="float32")
    if not np.isfinite(samples).all():
        raise UserError(f"{file.name} holds samples that are not numbers.")
    return resample(samples if samples.ndim == 1 else samples.mean(axis=1), file.samplerate, sample_rate)
