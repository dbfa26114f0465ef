"""Decoding the clips of a small split once, and not in every epoch."""

from pathlib import Path

import numpy as np
from torch.utils.data import get_worker_info

from desed_plugins.data.audio import read_excerpt

MAX_BYTES = 2**29
"""For each split. A larger one is not kept at all, since a small share of it would save little."""


class AudioCache:
    def __init__(self, n_clips: int, sample_rate: int, n_samples: int) -> None:
        self._sample_rate, self._n_samples = sample_rate, n_samples
        self._fits = n_clips * n_samples * np.float32().itemsize <= MAX_BYTES
        self._kept: dict[Path, tuple[tuple[int, ...], np.ndarray]] = {}

    def read(self, path: Path, start: int) -> np.ndarray:
        """The caller's own copy of what `read_excerpt` gives now."""
        # A loader's workers last for one epoch, so they would keep clips in vain.
        if not self._fits or get_worker_info() or not path.exists():
            return read_excerpt(path, self._sample_rate, start, self._n_samples)
        status = path.stat()
        version = (start, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if path not in self._kept or self._kept[path][0] != version:
            # A copy, because the excerpt is a view of a longer stretch.
            self._kept[path] = version, read_excerpt(path, self._sample_rate, start, self._n_samples).copy()
        return self._kept[path][1].copy()
