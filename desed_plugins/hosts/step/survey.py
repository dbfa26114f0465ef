"""What rehearsals show of a script's step, before the plugins act in it."""

from collections.abc import Callable
from typing import Any

import torch

from desed_plugins.core.hooks import CLIP_HOOKS
from desed_plugins.core.pipeline import Pipeline
from desed_plugins.errors import OWN_LOOP, UserError
from desed_plugins.hosts.description import undecided
from desed_plugins.hosts.script_host import ScriptHost
from desed_plugins.hosts.step.alignment import Alignment
from desed_plugins.hosts.step.augmenters import Augmenters
from desed_plugins.hosts.step.behaviour import Effect
from desed_plugins.hosts.step.checks import Misaligned, StepCheck
from desed_plugins.hosts.step.items import Items
from desed_plugins.hosts.step.rehearsal import Rehearsal, distinct_sizes
from desed_plugins.hosts.step.route import find_route, hears_past_mel
from desed_plugins.hosts.step.seams import not_passed

N_REHEARSALS = 8
"""An augmentation of every other step escapes these once in 256 times. Each epoch then looks again."""


class Survey:
    def __init__(
        self, host: ScriptHost, pipeline: Pipeline, step: Callable[[Any], Any], items: Items
    ) -> None:
        """`step` runs the script's on one collated batch. `items` is a real batch."""
        if not host.front_ends:
            raise UserError(
                "The plugins cannot act: outside its networks, the script holds no module that turns audio "
                f"into a mel of {host.geometry.n_mels} bands. {OWN_LOOP}"
            )
        self._host, self._has_views = host, pipeline.implements("make_views")
        self._rehearsal = Rehearsal(host, step, items)
        self._sizes = self._rehearsed_sizes()
        self._augmenters = Augmenters(self._rehearsal)
        for seed in range(N_REHEARSALS):
            self._augmenters.search(self._sizes, seed)
        passes = self._rehearsal.passes
        for role, was_passed in {"front_end": passes.mels, "student": "student" in passes.inputs}.items():
            if not was_passed:
                raise not_passed(host, role)
        if not self._rehearsal.gives_probabilities:
            raise UserError(
                "The plugins need a network that returns probabilities, but the script's gives values "
                f"outside 0 to 1, such as logits. {OWN_LOOP}"
            )
        if self._has_views and any(len(it.spans) > 1 for it in self._augmenters.found.values()):
            # A function gets some of the groups, which a step cannot have picked without their sizes.
            self._rehearsal.sizes.check_read()
        host.route = find_route(self._rehearsal, self._augmenters, self._sizes)
        self.has_further_features = hears_past_mel(self._rehearsal, self._augmenters, self._sizes)

        self._effects = list(Effect) if self._has_views else [Effect.MIXUP] * pipeline.replaces_mixup
        self.alignment = (
            Alignment(self._augmenters, host.geometry.hop_length, self._effects) if self._effects else None
        )
        self._check = StepCheck(self._rehearsal, self.alignment, self._has_views)
        if pipeline.implements(*CLIP_HOOKS):
            self._refuse_unknown_items()
            for seed in range(N_REHEARSALS if self.alignment else 1):
                self._check.run(self._sizes, seed)

    @property
    def treatments(self) -> dict[str, str]:
        """What is done about each of the script's functions that the plugins cannot leave as it is."""
        found = self._augmenters.found.values()
        return {it.name: it.behaviour.effect.value for it in found if it.behaviour.effect in self._effects}

    @property
    def turns_mixup_off(self) -> bool:
        return bool(self.alignment and (self._augmenters.shuffles or self._augmenters.having(Effect.MIXUP)))

    @property
    def edits_waveform(self) -> bool:
        """Whether an edit of one mel would miss a network, or meet labels that have moved."""
        augmenters = self._augmenters
        return self.has_further_features or augmenters.moves_audio or augmenters.n_mels_made > 1

    def start_epoch(self, epoch: int) -> None:
        """A script may begin an augmentation late. This also tells the epoch's first step what to move."""
        if self.alignment:
            seed = N_REHEARSALS + epoch
            try:
                self._check.run(self._sizes, seed)
            except Misaligned:
                self._augmenters.search(self._sizes, seed)
                self._check.run(self._sizes, seed)

    def _rehearsed_sizes(self) -> list[int]:
        """Small ones, unless the step has its own written into it. With views, the real step refuses that."""
        rehearsal, whole = self._rehearsal, [group.size for group in self._host.groups]
        rehearsal.run(*rehearsal.probe(whole, seed=0), seed=0)
        return distinct_sizes(len(whole)) if rehearsal.sizes.were_read else whole

    def _refuse_unknown_items(self) -> None:
        for place in self._host.layout.unknown:
            batch, items = self._rehearsal.probe(self._sizes, seed=0)
            passes = self._rehearsal.run(batch, items | {place: items[place] * torch.nan}, seed=0)
            if any(map(passes.has_nan, passes.inputs)):
                raise undecided(
                    f"The networks read item {place} of the batch, which the plugins cannot compute again "
                    "for an edited clip. Is it stored embeddings of shape (channels, frames)?",
                    f"batch: {{embeddings: {place}}}",
                )
