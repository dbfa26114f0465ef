"""From the mel to the network's input, as in training. What a checkpoint does not say is asked."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from desed_plugins.builtin.config import Scaler
from desed_plugins.builtin.features import AmplitudeMel, ClipScaler, decibels
from desed_plugins.data.audio import list_audio, read_excerpt
from desed_plugins.errors import UserError
from desed_plugins.inference.answers import ALONE, Answers
from desed_plugins.inference.stored import Stored
from desed_plugins.ops.companions import scaled_among, summarise

N_COMPANIONS = 23
"""FDY-SED tests in batches of 24."""
NO_COMPANIONS = {"n_clips": 0}


@dataclass(frozen=True)
class Scaling:
    """Of an amplitude mel. No clip's result depends on the others in its batch."""

    section: Mapping[str, Any]
    input_range: tuple[Any, ...]
    companions: Mapping[str, Any]
    n_frames: int

    @classmethod
    def of(cls, stored: Stored, answers: Answers) -> "Scaling":
        return cls(
            stored.scaler,
            _input_range(stored, answers),
            _companions(stored, answers),
            stored.geometry.max_input_frames,
        )

    def __call__(self, mel: Tensor) -> Tensor:
        features = decibels(mel[..., : self.n_frames])
        normtype, dims = self.section["normtype"], self.section["dims"]
        if None in (normtype, self.section["statistic"]):
            return features
        if self.section["statistic"] == "dataset":
            mean, square = (self.section[name].to(features) for name in ("mean", "mean_squared"))
            return (features - mean) / ((square - mean**2).sqrt() + 1e-8 if normtype == "standard" else 1)
        if self.companions["n_clips"]:
            scaled = scaled_among(self.companions, normtype, 1 not in dims, features)
            low, high = self.input_range
            return scaled * (high - low) + low
        own = tuple(dim for dim in dims if dim)
        return ClipScaler(Scaler(normtype=normtype, dims=own, minmax_range=self.input_range))(features)


def at_full_scale(audio: Tensor) -> Tensor:
    """As FDY-SED reads each clip."""
    return audio / (audio.abs().amax(dim=-1, keepdim=True) + 1e-10)


def _input_range(stored: Stored, answers: Answers) -> tuple[Any, ...]:
    if stored.is_fdy_sed or (stored.scaler["statistic"], stored.scaler["normtype"]) != ("instance", "minmax"):
        return (0, 1)
    if not (stated := stored.stamp.get("input_range") or (answers.scaling and answers.scaling.split(","))):
        raise UserError(
            f"{stored.path} does not say how its inputs were scaled. Was it trained before DESED_task's "
            "commit 471c35a of April 2024? Then give --scaling 0,1; otherwise --scaling -1,1."
        )
    return tuple(map(int, stated))


def _companions(stored: Stored, answers: Answers) -> Mapping[str, Any]:
    if stored.scaler["statistic"] != "instance" or 0 not in (dims := stored.scaler["dims"]):
        return NO_COMPANIONS
    if 2 not in dims:
        raise UserError(
            f"{stored.path} scales each frame across its batch (scaler.dims), so it needs the batch."
        )
    if "companions" in stored.stamp:
        return stored.stamp["companions"]
    if answers.scale_with is None:
        raise UserError(
            f"{stored.path} scales each clip together with the rest of its batch. Which clips shall stand "
            f"in for those? Give --scale-with FOLDER, such as its test set. --scale-with {ALONE} equals test "
            "batches of one, which can score far worse."
        )
    if str(answers.scale_with) == ALONE:
        return NO_COMPANIONS
    if not (paths := list_audio(answers.scale_with)[:N_COMPANIONS]):
        raise UserError(f"--scale-with {answers.scale_with}: there is no audio file in it.")
    rate, n_samples = stored.geometry.sample_rate, stored.geometry.n_samples
    clips = [read_excerpt(path, rate, 0, n_samples) for path in paths]
    audio = torch.from_numpy(np.stack([np.pad(clip, (0, n_samples - len(clip))) for clip in clips]))
    return summarise(
        decibels(AmplitudeMel(stored.feats)(at_full_scale(audio) if stored.is_fdy_sed else audio))
    )
