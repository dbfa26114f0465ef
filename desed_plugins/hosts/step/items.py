"""Between the items that a script's loader collates and the batches that plugins see."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader

from desed_plugins.core.batch import Batch, Geometry
from desed_plugins.core.stacking import StackedBatch
from desed_plugins.errors import UserError
from desed_plugins.hosts.description import FILE_NAME, BatchPlaces, Place, undecided
from desed_plugins.hosts.groups import read_clip
from desed_plugins.ops.tracing import Recorder

Items = dict[Place, Any]
FrontEnd = Callable[[Tensor], Tensor]


def by_place(collated: Any) -> Items:
    return dict(collated if isinstance(collated, Mapping) else enumerate(collated))


@dataclass(frozen=True)
class BatchLayout:
    """What each of a batch's items is."""

    audio: Place
    labels: Place
    embeddings: Place | None
    class_mask: Place | None
    front_ends: Mapping[Place, FrontEnd]
    """Items that the dataset computes from the audio, each with the function that does so for a batch."""
    further_labels: Sequence[Place]
    unknown: Sequence[Place]
    """Items with frames, which would have to follow the audio if the networks read them."""
    is_mapping: bool

    @classmethod
    def of(
        cls,
        loader: DataLoader[Any],
        geometry: Geometry,
        n_classes: int,
        has_embeddings: bool,
        told: BatchPlaces,
    ) -> "BatchLayout":
        with Recorder() as recorder:
            items = by_place(collated := loader.collate_fn([read_clip(loader.dataset, 0)]))
            tensors = {at: it[0] for at, it in items.items() if isinstance(it, Tensor) and it.ndim > 1}
        for key, place in told:
            if place is not None and place not in items:
                raise UserError(f"{FILE_NAME}: batch.{key} is {place!r}, but a batch has {list(items)}.")
        floats = {at: it for at, it in tensors.items() if it.is_floating_point()}

        def shaped(key: str, *shape: int) -> list[Place]:
            given = getattr(told, key)
            if fitting := [at for at, it in floats.items() if it.shape == shape and given in (None, at)]:
                return fitting
            raise UserError(
                f"The config promises {key} of shape {shape} for each clip, but the script's dataset gives "
                f"{ {at: tuple(it.shape) for at, it in tensors.items()} }. Check the classes, the sample "
                "rate, audio_max_len, hop_length and net_subsample."
            )

        audio = shaped("audio", geometry.n_samples)[0]
        labels, *rivals = shaped("labels", n_classes, geometry.n_label_frames)
        if rivals:
            raise undecided(f"Are the labels item {labels} or {rivals[0]}?", f"batch: {{labels: {labels}}}")
        others = {at: it for at, it in floats.items() if at not in (audio, labels, told.embeddings)}
        front_ends = {
            at: made for at, it in others.items() if (made := _front_end(recorder, floats[audio], it))
        }
        like_labels = [at for at, it in others.items() if it.shape in (floats[labels].shape, (n_classes,))]
        rest = [at for at in others if at not in (*front_ends, *like_labels)]
        embeddings = told.embeddings
        if embeddings is None and has_embeddings and rest:
            if len(rest) > 1:
                raise undecided(f"Which of the items {rest} are the embeddings?", "batch: {embeddings: 3}")
            embeddings = rest.pop()
        masks = [at for at, it in tensors.items() if (it.dtype, it.shape) == (torch.bool, (n_classes,))]
        # Since 2024 the baseline's datasets give a mask even where it hides nothing.
        class_mask = next((at for at in masks if not tensors[at].all()), None)
        return cls(
            audio=audio,
            labels=labels,
            embeddings=embeddings,
            class_mask=class_mask if told.class_mask is None else told.class_mask,
            front_ends=front_ends,
            further_labels=like_labels,
            unknown=[
                at for at in rest if others[at].ndim > 1 or others[at].numel() >= geometry.n_samples / 4
            ],
            is_mapping=isinstance(collated, Mapping),
        )

    @property
    def fields(self) -> dict[str, Place]:
        """The places of the fields of a `Batch`."""
        return {name: at for name in BatchPlaces.model_fields if (at := getattr(self, name)) is not None}

    def updated(self, items: Items, batch: Batch) -> Items:
        """The items with the batch's fields, and with all that the dataset makes of its audio."""
        own = {at: getattr(batch, name) for name, at in self.fields.items()}
        return items | own | {at: front_end(batch.audio) for at, front_end in self.front_ends.items()}

    def with_views(self, items: Items, stacked: StackedBatch) -> Items:
        """A view gets its original's value of any item that does not follow from its audio or labels."""
        if len(stacked.layers) > 1:
            follow = {
                at: stacked.map_labels(items[at].to(stacked.batch.labels)) for at in self.further_labels
            }
            kept = items.keys() - {*self.fields.values(), *self.front_ends, *follow}
            items = items | follow | {at: rows_of(items[at], stacked.source_rows) for at in kept}
        return self.updated(items, stacked.batch)

    def collated(self, items: Items) -> Any:
        return items if self.is_mapping else list(items.values())


def rows_of(item: Any, stretches: Sequence[slice]) -> Any:
    """Of one item, as the loader collated it."""
    if isinstance(item, Tensor):
        return torch.cat([item[rows] for rows in stretches])
    if isinstance(item, Mapping):
        return {key: rows_of(value, stretches) for key, value in item.items()}
    if all(isinstance(value, str) for value in item):
        return [value for rows in stretches for value in item[rows]]
    return [rows_of(value, stretches) for value in item]


def _front_end(recorder: Recorder, audio: Tensor, item: Tensor) -> FrontEnd | None:
    """How the recorded dataset made `item` of `audio`, if it did so with torch and by no random choice."""
    alike = [it for it in (audio, *recorder.tensors) if torch.equal(it.flatten(), audio)]
    trace, shapes = recorder.trace([[it] for it in alike], item), [it.shape for it in alike]

    def front_end(clips: Tensor) -> Tensor:
        return torch.stack([trace(*map(clip.reshape, shapes)) for clip in clips])

    reads_audio = any(map(trace.reads, range(len(alike))))
    return front_end if reads_audio and torch.allclose(front_end(audio[None])[0], item, 1e-4) else None
