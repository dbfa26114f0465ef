"""Audio files, in any format that libsndfile reads."""

from pathlib import Path

import numpy as np
import soundfile
import soxr

from desed_plugins.errors import UserError
from desed_plugins.files import atomic_path

AUDIO_SUFFIXES = {".wav", ".flac", ".ogg", ".mp3", ".aiff", ".aif"}


def list_audio(folder: Path) -> list[Path]:
    """The audio files in `folder`, by name. Hidden ones, such as macOS's `._` twins, are not audio."""
    files = (path for path in folder.glob("[!.]*") if path.suffix.lower() in AUDIO_SUFFIXES)
    return sorted(files)


def read_mono(path: Path, sample_rate: int) -> np.ndarray:
    """(samples,) float32 at `sample_rate`."""
    try:
        samples, rate = soundfile.read(path, dtype="float32")
    except soundfile.LibsndfileError as error:
        raise UserError(f"Cannot read {path} as audio: {error.error_string}") from None
    return resample(samples if samples.ndim == 1 else samples.mean(axis=1), rate, sample_rate)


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
