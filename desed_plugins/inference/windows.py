"""A recording of any length as overlapping clips of the length that a model was trained on."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from desed_plugins.core.batch import Geometry


@dataclass(frozen=True)
class Window:
    audio: np.ndarray
    """(samples,). Only a recording that is shorter than a clip is padded."""
    kept: slice
    """The label frames for which it, of all windows, has the most context."""
    times_s: np.ndarray
    """(kept frames + 1,), within the recording."""
    is_last: bool


def windows(blocks: Iterable[np.ndarray], geometry: Geometry, overlap: float) -> Iterator[Window]:
    """The kept frames abut. The last window ends with the recording, to within a frame."""
    hop, n_samples, n_frames = geometry.label_hop_length, geometry.n_samples, geometry.n_label_frames
    stride, blocks = max(1, round(n_frames * (1 - overlap))), iter(blocks)
    # `held` starts with the window, which starts at the frame `start`. Earlier ones have given `done` frames.
    held, start, done = np.empty(0, np.float32), 0, 0
    while True:
        while len(held) < stride * hop + n_samples and (block := next(blocks, None)) is not None:
            held = np.concatenate([held, block])
        advance = max(0, min(stride, (len(held) - n_samples) // hop))
        stop = (n_frames + advance) // 2 if advance else max(1, min(n_frames, math.ceil(len(held) / hop)))
        edges = np.minimum(np.arange(done, start + stop + 1) * hop, start * hop + max(1, len(held)))
        audio = np.pad(held[:n_samples], (0, max(0, n_samples - len(held))))
        yield Window(audio, slice(done - start, stop), edges / geometry.sample_rate, not advance)
        if not advance:
            return
        held, start, done = held[advance * hop :], start + advance, start + stop
