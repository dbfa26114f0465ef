"""Checking that the networks hear each clip that the plugins give the script, alone and in its place.

The step is rehearsed twice with the same random draws. The second time, half of the rows are loud where they
were quiet. Whatever gains, noise and scaling the script adds, a network's input must change in just those
rows, and at just those times.
"""

from collections.abc import Sequence
from contextlib import nullcontext

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from desed_plugins.core.batch import Supervision
from desed_plugins.core.stacking import StackedBatch
from desed_plugins.errors import UserError
from desed_plugins.hosts.step.alignment import KEPT_ALIGNED, Alignment
from desed_plugins.hosts.step.behaviour import same_events
from desed_plugins.hosts.step.rehearsal import Passes, Rehearsal

MAX_LEAK = 0.05
"""Of the change in the other rows."""
MIN_MATCH, MIN_SHARE_OF_BEST = 0.6, 0.9


class Misaligned(UserError):
    """The script moves or mixes clips somewhere that the plugins cannot reach."""


class StepCheck:
    def __init__(self, rehearsal: Rehearsal, alignment: Alignment | None, has_views: bool) -> None:
        """Without an `alignment` the script may mix clips, and without views it may move their frames."""
        self._rehearsal, self._alignment, self._has_views = rehearsal, alignment, has_views

    def run(self, sizes: Sequence[int], seed: int) -> None:
        n_rows = sum(sizes)
        changed = torch.randperm(n_rows, generator=torch.Generator().manual_seed(seed)) < (n_rows + 1) // 2
        (one, mel), (other, other_mel) = (self._passes(sizes, seed, it) for it in (None, changed))
        expected = _over_time(((other_mel + 1e-5) / (mel + 1e-5)).log(), -1, mel.shape[-1])[changed]
        by_role = {role: _changes(one, other, role, n_rows) for role in one.inputs if role in other.inputs}
        for role, changes in by_role.items():
            if self._alignment and any(_leak(*it, changed) > MAX_LEAK for it in changes):
                self._refuse_mixing(role, one, self._passes(sizes, seed, None)[0])
            if self._has_views:
                self._check_times(role, [it[changed] for _, it in changes], expected)

    def _passes(self, sizes: Sequence[int], seed: int, inverted: Tensor | None) -> tuple[Passes, Tensor]:
        """And the mel of the clips that the step was given."""
        batch, items = self._rehearsal.probe(sizes, seed, inverted)
        with torch.no_grad():
            mel, labels = self._rehearsal.host.mel(batch.audio).float().cpu(), batch.labels.clone()
        with self._alignment.kept(StackedBatch(batch, [])) if self._alignment else nullcontext():
            passes = self._rehearsal.run(batch, items, seed)
        strong = [group.rows for group in batch.groups if group.supervision is Supervision.STRONG]
        if self._has_views and not all(same_events(batch.labels[rows], labels[rows]) for rows in strong):
            raise Misaligned(
                f"The script's step moves, mixes or masks the labels in its own lines. {KEPT_ALIGNED}"
            )
        return passes, mel

    def _refuse_mixing(self, role: str, one: Passes, again: Passes) -> None:
        """Unless the script draws from a generator of its own, which makes any two passes differ."""
        pairs = zip(one.tensors(role), again.tensors(role), strict=True)
        if all(torch.allclose(a, b, 1e-3, 1e-3) for a, b in pairs):
            raise Misaligned(
                f"The script's step mixes or reorders clips before the {role} hears them. {KEPT_ALIGNED}"
            )

    def _check_times(self, role: str, changes: Sequence[Tensor], expected: Tensor) -> None:
        """An input such as an encoder's embeddings does not follow the level, and tells nothing."""
        reach, verdicts = max(1, self._rehearsal.host.geometry.pooling // 2), []
        for change in changes:
            courses = (_over_time(change, axis, expected.shape[-1]) for axis in range(1, change.ndim))
            matches = max(
                (_matches(it, expected) for it in courses), key=lambda it: float(it.amax(-1).mean())
            )
            best, in_place = matches.amax(-1), matches.roll(reach, -1)[:, : 2 * reach + 1].amax(-1)
            if best.mean() > MIN_MATCH or len(changes) == 1:
                verdicts.append((in_place >= MIN_SHARE_OF_BEST * best).all())
        if not (verdicts and all(verdicts)):
            raise Misaligned(
                f"The script's step moves frames in time before the {role} hears them. {KEPT_ALIGNED}"
            )


def _changes(one: Passes, other: Passes, role: str, n_rows: int) -> list[tuple[Tensor, Tensor]]:
    """Each of a network's inputs that differs between the passes: what it was, and what it gained."""
    changes = [
        (a.detach().float().cpu(), (b - a).detach().float().cpu())
        for a, b in zip(one.tensors(role), other.tensors(role), strict=True)
        if a.ndim > 1 and len(a) == n_rows and not torch.equal(a, b)
    ]
    if not changes:
        raise UserError(
            f"The script's {role} does not hear the audio that the plugins edit: its input stayed "
            "the same when the batch's audio was changed."
        )
    return changes


def _leak(before: Tensor, change: Tensor, changed: Tensor) -> float:
    """How much the other rows changed, beside those that should have.

    A scaler's batch statistics give each band another gain and offset, which does not count.
    """
    if changed.all():
        return 0.0
    time = max(range(1, change.ndim), key=lambda axis: float(_over_time(change[changed], axis).std()))
    own, rest = (it[~changed] - it[~changed].mean(time, keepdim=True) for it in (before, change))
    gain = (own * rest).sum(time, keepdim=True) / own.square().sum(time, keepdim=True).clamp(min=1e-12)
    return float(
        (rest - gain * own).flatten(1).std(dim=1).max() / change[changed].flatten(1).std(dim=1).max()
    )


def _over_time(values: Tensor, axis: int, n_frames: int | None = None) -> Tensor:
    """(clips, frames) with mean 0, if `axis` is time."""
    course = values.movedim(axis, -1).reshape(len(values), -1, values.shape[axis]).mean(1, keepdim=True)
    course = interpolate(course, n_frames or values.shape[axis], mode="area")[:, 0]
    return course - course.mean(-1, keepdim=True)


def _matches(found: Tensor, expected: Tensor) -> Tensor:
    """(clips, lags) their correlation at each circular lag."""
    spectrum = torch.fft.rfft(found) * torch.fft.rfft(expected).conj()
    scale = found.norm(dim=-1, keepdim=True) * expected.norm(dim=-1, keepdim=True)
    return torch.fft.irfft(spectrum, found.shape[-1]) / scale.clamp(min=1e-12)
