"""From frame scores to events."""

import numpy as np
from scipy.ndimage import median_filter

from desed_plugins.scoring.events import Events


def smooth(scores: np.ndarray, n_frames: int) -> np.ndarray:
    """Median-filter (clips, classes, frames) in time."""
    return median_filter(scores, size=(1, 1, n_frames))


def decode(scores: np.ndarray, threshold: float, frame_s: float) -> Events:
    """Each run of frames above `threshold` in (clips, classes, frames)."""
    edges = np.diff(scores > threshold, prepend=False, append=False)
    clip, label, frame = np.unravel_index(np.flatnonzero(edges), edges.shape)
    return Events(clip[::2], label[::2], frame[::2] * frame_s, frame[1::2] * frame_s)


def even_thresholds(count: int) -> np.ndarray:
    """The challenge's operating points: 0.01, 0.03, ... 0.99 for a count of 50."""
    return (np.arange(count) + 0.5) / count
