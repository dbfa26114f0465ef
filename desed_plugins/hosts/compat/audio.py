"""Shims for reading, writing and resampling audio."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any
from unittest import mock

import soundfile
import torch
from torch import Tensor

from desed_plugins.hosts.compat.packages import stand_in_module
from desed_plugins.hosts.fixes import Patches, replace


def torchaudio_through_soundfile() -> Patches:
    """`torchaudio.load` and `save` need TorchCodec and FFmpeg since 2.9."""

    def load(
        uri: Any,
        frame_offset: int = 0,
        num_frames: int = -1,
        normalize: bool = True,
        channels_first: bool = True,
    ) -> tuple[Tensor, int]:
        # torchaudio itself has ignored `normalize` since 2.9.
        samples, rate = soundfile.read(uri, num_frames, frame_offset, dtype="float32", always_2d=True)
        return torch.from_numpy(samples.T if channels_first else samples), rate

    def save(uri: Any, src: Tensor, sample_rate: int) -> None:
        soundfile.write(uri, src.T.numpy(), sample_rate, subtype="FLOAT")

    if find_spec("torchaudio") and not find_spec("torchcodec"):
        import torchaudio

        yield replace(torchaudio, "load", load)
        yield replace(torchaudio, "save", save)


def torchaudio_backends() -> Patches:
    """torchaudio has had no choice of backend since 2.9. SpeechBrain asks for one when it is imported."""
    if find_spec("torchaudio") and not hasattr(
        torchaudio := import_module("torchaudio"), "list_audio_backends"
    ):
        yield replace(torchaudio, "list_audio_backends", lambda: ["soundfile"])
        yield replace(torchaudio, "get_audio_backend", lambda: "soundfile")
        yield replace(torchaudio, "set_audio_backend", lambda _backend: None)
        for name in ("", ".no_backend", ".soundfile_backend", ".sox_io_backend"):
            yield stand_in_module(f"torchaudio.backend{name}")


def librosa_positional_rates() -> Patches:
    """`librosa.resample` takes its rates by keyword only since 0.10."""

    def resample(y: Any, orig_sr: float, target_sr: float, **options: Any) -> Any:
        # Imported here because it takes seconds, and most runs resample nothing.
        from librosa.core.audio import resample

        return resample(y, orig_sr=orig_sr, target_sr=target_sr, **options)

    if find_spec("librosa"):
        import librosa

        yield mock.patch.dict(vars(librosa), resample=resample)
