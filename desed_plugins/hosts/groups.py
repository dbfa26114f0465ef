"""The groups of a script's training batches: their sizes, their labels, and which clips are recordings."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import chain, compress, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import ConcatDataset, DataLoader, Dataset, Subset

from desed_plugins.core.batch import Group, Supervision, lay_out
from desed_plugins.data.clip_names import AUDIO_SUFFIXES
from desed_plugins.hosts.description import GroupEntry, undecided
from desed_plugins.hosts.fixes import DONE, Patch, rebound
from desed_plugins.ops.streams import borrowed_streams

N_CLIPS_READ = 32
REAL_KEY = "desed_plugins_real"
EXAMPLE = "groups: [{labels: strong, real: false}, {labels: weak}, {labels: unlabelled}]"


@dataclass(frozen=True)
class TrainingSet:
    """A `ConcatDataset` with a part for each group, from which each batch takes so many clips in turn."""

    parts: Sequence[Any]
    listed: Sequence[int]
    """The sizes as the script lists them. The embedded trainer has a 0 for a group that it does without."""

    @property
    def sizes(self) -> list[int]:
        return [size for size in self.listed if size]

    @property
    def usual(self) -> list[Supervision]:
        """By place, for groups whose events are too rare to be seen: strong, then weak, then unlabelled."""
        kinds = [Supervision.STRONG] * max(1, len(self.listed) - 2) + [
            Supervision.WEAK,
            Supervision.UNLABELLED,
        ]
        return list(compress(kinds if len(self.listed) != 2 else kinds[::2], self.listed))

    @classmethod
    def of(cls, loader: DataLoader[Any], configured: Sequence[int]) -> "TrainingSet":
        """The sampler knows the sizes best, since a script may have changed those of its config."""
        if loader.batch_size:
            return cls([loader.dataset], [loader.batch_size])
        parts = getattr(loader.dataset, "datasets", [])
        listed = list(getattr(loader.batch_sampler, "batch_sizes", configured))
        if np.count_nonzero(listed) == len(parts):
            return cls(parts, listed)
        with borrowed_streams():
            indices = next(iter(loader.batch_sampler or ()), [])
        drawn = np.searchsorted(np.cumsum([len(it) for it in parts]), indices, side="right")
        if parts and (np.diff(drawn) >= 0).all() and len(set(drawn)) == len(parts):
            return cls(parts, np.bincount(drawn).tolist())
        # The script joins its sets in a way of its own.
        return cls([], listed)

    def groups(self, labels_of: Callable[[Any], Tensor], told: Sequence[GroupEntry]) -> tuple[Group, ...]:
        """`labels_of` takes a dataset's item, and gives its (classes, frames)."""
        if told and len(told) != len(self.sizes):
            raise undecided(
                f"A batch has {len(self.sizes)} groups, not {len(told)}. Which are they?", EXAMPLE
            )
        if not (told or self.parts):
            raise undecided("The training set is no ConcatDataset of groups. Which are they?", EXAMPLE)
        kinds = [Supervision(it.labels) for it in told] or [
            _supervision(part, labels_of) or usual for part, usual in zip(self.parts, self.usual, strict=True)
        ]
        return lay_out(zip(kinds, self.sizes, strict=True))

    def real_clips(
        self, groups: Sequence[Group], data: Mapping[str, Any], told: Sequence[GroupEntry]
    ) -> list[list[bool]]:
        """For each group, whether each of its clips is a recording. `data` has the config's folders."""
        folders = {
            key: Path(it).resolve()
            for key, it in data.items()
            if "folder" in str(key) and isinstance(it, str)
        }
        synthetic = {it for key, it in folders.items() if "synth" in key}
        shared = synthetic & {it for key, it in folders.items() if "strong" in key and "synth" not in key}
        strong = [it for it, group in zip(self.parts, groups, strict=False) if _is_strong(group)]
        sources = {id(it): it for part in strong for it, _ in _sources(part)}
        homes = {key: _nearest(_home(it), folders.values()) for key, it in sources.items()}
        last_in = {home: source for source, home in homes.items()}

        def is_real(source: Any) -> bool:
            if (home := homes[id(source)]) is None:
                return False
            # The scripts put the synthetic set last, which settles it where both share a folder.
            return home not in synthetic or (home in shared and last_in[home] != id(source))

        real = []
        for n, group in enumerate(groups):
            part = self.parts[n] if self.parts else [None]
            if told and told[n].real is not None:
                real.append([bool(told[n].real)] * len(part))
            elif self.parts and _is_strong(group):
                real.append([flag for it, n_clips in _sources(part) for flag in [is_real(it)] * n_clips])
            else:
                real.append([not _is_strong(group)] * len(part))
        return real


def read_clip(dataset: Any, index: int) -> Any:
    """One item, such that neither the dataset nor the random streams show that it was read."""
    if isinstance(dataset, Subset):
        return read_clip(dataset.dataset, int(dataset.indices[index]))
    if isinstance(dataset, ConcatDataset):
        n = int(np.searchsorted(dataset.cumulative_sizes, index, side="right"))
        return read_clip(dataset.datasets[n], index - (dataset.cumulative_sizes[n - 1] if n else 0))
    with borrowed_streams():
        # A copy, because a file that it opens on first use must not be shared with the loader's workers.
        return copy(dataset)[index]


def source_in(dataset: Any, folder: Path) -> Any:
    """The part of `dataset` whose clips lie in `folder`, if it has one."""
    return next((it for it, _ in _sources(dataset) if _nearest(_home(it), [folder]) == folder), None)


def with_domain_flags(loader: DataLoader[Any], real: Sequence[Sequence[bool]]) -> Patch:
    """Each batch gets a last item that says which clips are recordings."""
    if isinstance(loader.dataset, _Flagged):
        return DONE
    collate = loader.collate_fn

    def collate_flagged(pairs: Sequence[tuple[Any, bool]]) -> Any:
        items, flags = collate([item for item, _ in pairs]), torch.tensor([flag for _, flag in pairs])
        return {**items, REAL_KEY: flags} if isinstance(items, Mapping) else [*items, flags]

    flagged = _Flagged(loader.dataset, list(chain.from_iterable(real)))
    # A DataLoader refuses to have its dataset assigned.
    return rebound(vars(loader), dataset=flagged, collate_fn=collate_flagged)


def has_mixed_group(real: Sequence[Sequence[bool]]) -> bool:
    return any(len(set(flags)) > 1 for flags in real)


@dataclass(frozen=True)
class _Flagged(Dataset[Any]):
    clips: Any
    real: list[bool]

    def __len__(self) -> int:
        return len(self.real)

    def __getitem__(self, index: int) -> tuple[Any, bool]:
        return self.clips[index], self.real[index]


def _is_strong(group: Group) -> bool:
    return group.supervision is Supervision.STRONG


def _supervision(part: Any, labels_of: Callable[[Any], Tensor]) -> Supervision | None:
    """None if no clip that is read has a label. The hosts put a weak clip's tags in frame 0."""
    n_tagged = 0
    for index in np.unique(np.linspace(0, len(part) - 1, N_CLIPS_READ, dtype=int)):
        labels = labels_of(read_clip(part, int(index)))
        if labels[:, 1:].any():
            return Supervision.STRONG
        if (n_tagged := n_tagged + bool(labels.any())) == 3:
            break
    return Supervision.WEAK if n_tagged else None


def _sources(part: Any) -> Iterator[tuple[Any, int]]:
    """The datasets that read the part's files, in order, each with a number of clips."""
    if isinstance(part, ConcatDataset):
        for inner in part.datasets:
            yield from _sources(inner)
    elif isinstance(part, Subset):
        by_clip = [source for source, n_clips in _sources(part.dataset) for _ in range(n_clips)]
        yield from ((by_clip[int(index)], 1) for index in part.indices)
    else:
        yield part, len(part)


def _nearest(home: Path | None, folders: Iterable[Path]) -> Path | None:
    """The innermost of the folders that hold `home`, or else itself."""
    holding = (it for it in folders if home and home.is_relative_to(it))
    return max(holding, key=lambda it: len(it.parts), default=home)


def _home(value: Any, depth: int = 3) -> Path | None:
    """The folder of a dataset's audio, by the first of its attributes that names that or a clip in it."""
    if isinstance(value, str | Path):
        path = Path(value)
        if path.suffix.lower() in AUDIO_SUFFIXES:
            return path.absolute().parent.resolve() if path.is_file() else None
        return path.resolve() if len(path.parts) > 1 and path.is_dir() else None
    if isinstance(value, list | tuple | dict):
        inner = list(islice(value.values() if isinstance(value, dict) else value, 4))
    else:
        inner = list(getattr(value, "__dict__", {}).values()) if depth == 3 else []
    return next(filter(None, (_home(it, depth - 1) for it in inner if depth)), None)
