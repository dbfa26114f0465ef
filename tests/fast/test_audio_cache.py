"""The embedded trainer's decoded clips."""

import os
from unittest import mock

import numpy as np
import pytest

from desed_plugins.builtin import audio_cache
from desed_plugins.builtin.audio_cache import AudioCache
from desed_plugins.data.audio import read_excerpt, write_wav
from desed_plugins.errors import UserError


@pytest.fixture
def clip(tmp_path):
    write_wav(tmp_path / "clip.wav", np.linspace(-0.5, 0.5, 3000), 1000)
    return tmp_path / "clip.wav"


@pytest.mark.parametrize(("n_clips", "worker", "n_reads"), [(1, None, 1), (10**6, None, 3), (1, "worker", 3)])
def test_only_a_small_split_is_kept_and_not_by_workers(n_clips, worker, n_reads, clip, monkeypatch):
    monkeypatch.setattr(audio_cache, "get_worker_info", lambda: worker)
    monkeypatch.setattr(audio_cache, "read_excerpt", reading := mock.Mock(wraps=read_excerpt))
    cache = AudioCache(n_clips, 1000, 2000)
    for _ in range(3):
        samples = cache.read(clip, 0)
        np.testing.assert_array_equal(samples, read_excerpt(clip, 1000, 0, 2000))
        samples[:] = 0
    assert reading.call_count == n_reads


def test_another_start_or_a_changed_file_is_read_again(clip):
    cache, before = AudioCache(1, 1000, 2000), clip.stat()
    assert cache.read(clip, 0)[500] == cache.read(clip, 500)[0]
    write_wav(clip, np.zeros(3000), 1000)
    os.utime(clip, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not cache.read(clip, 500).any()
    clip.unlink()
    with pytest.raises(UserError, match="Cannot read"):
        cache.read(clip, 500)
