"""A script of either family, presented to plugins as a `Host`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from desed_plugins.core.batch import Batch, Group
from desed_plugins.core.host import Host
from desed_plugins.core.step import Progress, warmup_fraction
from desed_plugins.errors import UserError
from desed_plugins.hosts import parts
from desed_plugins.hosts.description import BatchPlaces, GroupEntry
from desed_plugins.hosts.fingerprint import fingerprint
from desed_plugins.hosts.fixes import DONE, Patch
from desed_plugins.hosts.groups import TrainingSet, has_mixed_group, with_domain_flags
from desed_plugins.hosts.namespaces import modules_under
from desed_plugins.hosts.options import LaunchOptions
from desed_plugins.hosts.step.items import BatchLayout, Items, by_place
from desed_plugins.ops.tracing import Trace, leaves, mapped

WARMUP_SHARE = 0.25
"""Of the epochs, as in both papers."""


@dataclass(frozen=True)
class Route:
    """From the mel, the audio, the embeddings and the class mask to the student's (args, kwargs)."""

    traces: Mapping[int, Trace]
    """By the number of clips that each takes."""
    AUDIO: ClassVar = 1
    EMBEDDINGS: ClassVar = 2

    def __call__(self, mel: Tensor, *further: Tensor | None) -> Any:
        if trace := self.traces.get(len(mel)):
            return trace(mel, *further)
        by_clip = [
            self.traces[1](*(it if it is None else it[n : n + 1] for it in (mel, *further)))
            for n in range(len(mel))
        ]
        columns = zip(*map(leaves, by_clip), strict=True)
        return mapped(
            lambda first: torch.cat(next(columns)) if _has_rows(first, 1) else next(columns)[0], by_clip[0]
        )


class ScriptHost(Host, ABC):
    def __init__(
        self,
        state: MutableMapping[str, Any],
        members: parts.Members,
        config: Mapping[str, Any],
        root: Path | None,
        options: LaunchOptions,
        **fields: Any,
    ) -> None:
        """`state` is what the step reads its settings from. `config` has DESED_task's sections.

        `root` is the folder that holds the script's own code.
        """
        self.state, self.config, self._root, self._options = state, config, root, options
        self.is_trial = options.trial_folder is not None
        told, geometry = options.description, fields["geometry"]
        student, teacher = parts.find_networks(members, told)
        self.front_ends = parts.find_front_ends(members, geometry, (student, teacher), told)
        self.names = {"student": student, "teacher": teacher, "front_end": next(iter(self.front_ends), None)}
        self.modules = [it for it in members.values() if isinstance(it, nn.Module)]
        self.warmup = parts.find_warmup(members)
        self.route: Route | None = None
        """None while the student gets its inputs as in the stock script."""
        self.real_clips: list[list[bool]] = []
        self.has_domain_flags = False
        super().__init__(
            groups=(),
            mel=next(iter(self.front_ends.values()), nn.Identity()),
            student=members[student],
            teacher=members[teacher] if teacher else None,
            optimiser=parts.find_optimiser(members),
            **fields,
        )

    @abstractmethod
    def training_loader(self) -> DataLoader[Any]: ...

    @abstractmethod
    def step_namespaces(self) -> Iterable[MutableMapping[str, Any]]:
        """The global names of the training step."""

    @abstractmethod
    def stock_inputs(self, batch: Batch, rows: slice) -> Any:
        """The student's (args, kwargs), as the stock script of this family would make them."""

    @property
    @abstractmethod
    def classes(self) -> list[str]: ...

    @property
    def networks(self) -> dict[str, nn.Module]:
        return {"student": self.student} | ({} if self.teacher is None else {"teacher": self.teacher})

    def namespaces(self) -> list[MutableMapping[str, Any]]:
        """Wherever the step may look up a function."""
        return [self.state, *self.step_namespaces(), *(modules_under(self._root) if self._root else ())]

    def find_groups(self) -> None:
        """Reads a few clips of each. A host that only tests has no need to."""
        loader, told = self.training_loader(), self._options.description
        has_embeddings = bool(self.config.get("net", {}).get("use_embeddings"))
        self.layout = BatchLayout.of(loader, self.geometry, len(self.classes), has_embeddings, told.batch)
        clips = TrainingSet.of(loader, self.config["training"].get("batch_size", ()))
        self.groups = clips.groups(lambda clip: loader.collate_fn([clip])[self.layout.labels][0], told.groups)
        self.real_clips = clips.real_clips(self.groups, self.config["data"], told.groups)

    def batch_of(self, items: Items, groups: Sequence[Group], real: Tensor | None = None) -> Batch:
        fields = {name: items[place] for name, place in self.layout.fields.items()}
        if (n_clips := len(fields["audio"])) != (promised := sum(group.size for group in groups)):
            raise UserError(
                f"The batch sizes add up to {promised}, but the script's batch has {n_clips} clips."
            )
        if real is None:
            real = fields["audio"].new_ones(n_clips, dtype=torch.bool)
            for group, flags in zip(groups, self.real_clips, strict=False):
                real[group.rows].fill_(flags[0])
        return Batch(real=real, groups=tuple(groups), **fields)

    def flag_domains(self, loader: DataLoader[Any]) -> Patch:
        """If a group has both kinds of clip, each batch gets a last item that says which are recordings."""
        self.has_domain_flags = has_mixed_group(self.real_clips)
        return with_domain_flags(loader, self.real_clips) if self.has_domain_flags else DONE

    def items_of(self, collated: Any) -> tuple[Items, Tensor | None]:
        """With those that the plugins work on moved to the device, and the flags of `flag_domains`."""
        items, device = by_place(collated), next(self.student.parameters()).device
        real = items.popitem()[1].to(device) if self.has_domain_flags else None
        return items | {at: items[at].to(device) for at in self.layout.fields.values()}, real

    def progress(self, epoch: int, batch_index: int) -> Progress:
        if self.is_trial:
            # The last epoch, by which every plugin has begun to act.
            return Progress(self.n_epochs - 1, batch_index, 1.0, 1.0)
        n_steps = getattr(self.warmup, "rampup_len", getattr(self.warmup, "rampup_length", None))
        if n_steps is not None:
            warmed_up = warmup_fraction(self.warmup.step_num, n_steps)
            return Progress(epoch, batch_index, warmed_up, self.warmup._get_scaling_factor())
        n_epochs = self.config["training"].get("n_epochs_warmup", WARMUP_SHARE * self.n_epochs)
        warmed_up = warmup_fraction(epoch, n_epochs)
        return Progress(epoch, batch_index, warmed_up, math.exp(-5 * (1 - warmed_up) ** 2))

    def inputs(self, batch: Batch, rows: slice) -> Any:
        """A network's (args, kwargs) for some rows of the batch, without augmentation."""
        if self.route is None:
            return self.stock_inputs(batch, rows)
        whole = self.route(self.features(batch, slice(None)), batch.audio, batch.embeddings, batch.class_mask)
        return mapped(lambda it: it[rows] if _has_rows(it, len(batch.audio)) else it, whole)

    def predict(self, batch: Batch, rows: slice) -> Tensor:
        args, kwargs = self.inputs(batch, rows)
        return self.student(*args, **kwargs)[0]

    def has_stock_route(self) -> bool:
        with suppress(Exception):
            return bool(fingerprint(self, self.config.get("net", {})))
        return False

    @property
    def description(self) -> dict[str, Any]:
        """What has been found, in the keys of a `Description`."""
        if not self.groups:
            return dict(self.names)
        groups = [
            GroupEntry(labels=group.supervision.value, real=None if has_mixed_group([flags]) else flags[0])
            for group, flags in zip(self.groups, self.real_clips, strict=True)
        ]
        return {**self.names, "batch": BatchPlaces(**self.layout.fields), "groups": groups}


def _has_rows(value: Any, n_rows: int) -> bool:
    return isinstance(value, Tensor) and value.shape[:1] == (n_rows,)
