"""Recordings through one model or the mean of several, in constant memory."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch

from desed_plugins.core.batch import Geometry
from desed_plugins.core.selection import PluginRequest
from desed_plugins.data.audio import read_blocks
from desed_plugins.data.probing import AudioFile
from desed_plugins.data.scores import Scores
from desed_plugins.errors import UserError, listed
from desed_plugins.hosts.fast.plugin import Fast
from desed_plugins.inference.answers import Answers
from desed_plugins.inference.embeddings import StoredEmbeddings
from desed_plugins.inference.model import load_model
from desed_plugins.inference.post_processing import PostProcessing
from desed_plugins.inference.runs import with_averaged_runs
from desed_plugins.inference.windows import Window, windows

BATCH_SIZES = {"cpu": 8, "cuda": 32}
Item = TypeVar("Item")


@dataclass(frozen=True)
class Stretch:
    """The next frames of a recording."""

    name: str
    times_s: np.ndarray
    raw: np.ndarray
    processed: np.ndarray
    """(classes, frames), like `raw`."""
    clip_scores: np.ndarray
    """(classes,), of the window that they come from."""
    is_last: bool


class Labeller:
    def __init__(
        self, paths: Sequence[Path], answers: Answers, role: str, request: PluginRequest, device: str
    ) -> None:
        """Each of `paths` is a checkpoint or a run's folder. The first decides the post-processing."""
        self.runs = with_averaged_runs(paths, role)
        self.models = first, *others = [
            load_model(run.checkpoint, answers, role, device) for run in self.runs
        ]
        self.classes, self.geometry = first.classes, first.host.geometry
        for other in others:
            pair = f"{first.stored.path} and {other.stored.path} cannot be averaged"
            if other.classes != self.classes:
                raise UserError(f"{pair}: their classes are {self.classes} and {other.classes}.")
            if _timing(other.host.geometry) != _timing(self.geometry):
                raise UserError(f"{pair}: their sample rates, clip lengths or frames differ.")
        self.post_processing = PostProcessing.of(first.stored, self.runs[0].editors(role), request)
        self._answers, self._device = answers, device

    @property
    def summary(self) -> str:
        checkpoints = listed([str(run.checkpoint) for run in self.runs])
        steps = ", ".join(self.post_processing.editors) or "none"
        return f"{'The mean of' if self.runs[1:] else 'Using'} {checkpoints}. Post-processing: {steps}."

    def embeddings_of(self, files: Sequence[AudioFile]) -> StoredEmbeddings | None:
        needy = [model for model in self.models if model.uses_embeddings]
        return StoredEmbeddings(self._answers.embeddings, needy[0], files) if needy else None

    def label(
        self, files: Mapping[str, AudioFile], overlap: float, failed: dict[str, str]
    ) -> Iterator[Stretch]:
        """A file that proves damaged gets no last stretch, and its error goes into `failed`."""
        embeddings, size = self.embeddings_of(list(files.values())), BATCH_SIZES[self._device]
        with ExitStack() as stack:
            for model in self.models:
                stack.enter_context(model.host.patches)
                Fast().setup(model.host)
            for batch in _read_ahead(self._windows(files, overlap, failed), size):
                # Rounding depends on a batch's size, and must not depend on the other files.
                full = batch + batch[:1] * (size - len(batch))
                stored = embeddings.of([files[name] for name, _ in full]) if embeddings else None
                raw = self._scores(full, stored)
                processed = self.post_processing(raw)
                assert raw.clip_scores is not None
                for row, (name, window) in enumerate(batch):
                    before, after = (scores.frames[row, :, window.kept] for scores in (raw, processed))
                    yield Stretch(name, window.times_s, before, after, raw.clip_scores[row], window.is_last)

    def _windows(
        self, files: Mapping[str, AudioFile], overlap: float, failed: dict[str, str]
    ) -> Iterator[tuple[str, Window]]:
        for name, file in files.items():
            try:
                for window in windows(
                    read_blocks(file.path, self.geometry.sample_rate), self.geometry, overlap
                ):
                    yield name, window
            except UserError as error:
                failed[name] = str(error)

    @torch.no_grad()
    def _scores(self, batch: Sequence[tuple[str, Window]], embeddings: torch.Tensor | None) -> Scores:
        audio = torch.from_numpy(np.stack([window.audio for _, window in batch])).to(self._device)
        outputs = [
            model(audio, None if embeddings is None else embeddings.to(audio)) for model in self.models
        ]
        frames, clips = (
            torch.stack([getattr(it, kind) for it in outputs]).mean(dim=0).cpu().numpy()
            for kind in ("frames", "clips")
        )
        times_s = np.arange(self.geometry.n_label_frames + 1) * self.geometry.label_frame_s
        scores = Scores(frames, [name for name, _ in batch], self.classes, times_s, clips)
        scores.check("The model")
        return scores


def _timing(geometry: Geometry) -> tuple[int, int, int]:
    return geometry.sample_rate, geometry.n_samples, geometry.label_hop_length


def _read_ahead(items: Iterator[Item], size: int) -> Iterator[list[Item]]:
    """Batches, of which the next is decoded while this one is in use."""
    with ThreadPoolExecutor(1) as reader:
        coming: Future[list[Item]] = reader.submit(list, islice(items, size))
        while batch := coming.result():
            coming = reader.submit(list, islice(items, size))
            yield batch
