"""A training script, as plugins see it. An adapter builds one, and so can a loop of one's own."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from desed_plugins.core.batch import Batch, Geometry, Group
from desed_plugins.errors import UserError
from desed_plugins.ops.streams import borrowed_streams

DROPOUTS = (nn.Dropout, nn.Dropout1d, nn.Dropout2d)


@dataclass(kw_only=True)
class Host:
    geometry: Geometry
    groups: tuple[Group, ...]
    n_epochs: int
    mel: Callable[[Tensor], Tensor]
    """(clips, samples) to a (clips, mel bands, input frames) amplitude mel."""
    student: nn.Module
    """Returns (clips, classes, label frames) and (clips, classes) probabilities."""
    scale: Callable[[Tensor], Tensor] = field(default_factory=nn.Identity)
    """An amplitude mel to the student's input."""
    teacher: nn.Module | None = None
    optimiser: torch.optim.Optimizer | None = None
    seed: int = 0
    rank: int = 0
    patches: ExitStack = field(default_factory=ExitStack)
    """What plugins changed only for as long as they run. Closing it undoes that."""
    left_alone: list[str] = field(default_factory=list)
    """The layers that an accelerator did not know."""

    def frame_scores(self, batch: Batch, rows: slice, dropout_seed: int | None = None) -> Tensor:
        """The student's (clips, classes, label frames) scores for some rows of the batch.

        The pass has no gradient and leaves no trace. It runs in eval mode, with dropout on if given a seed.
        """
        with (
            torch.no_grad(),
            borrowed_streams(dropout_seed),
            eval_mode(self.student, dropout_seed is not None),
        ):
            scores = self.predict(batch, rows)
        # Older torch would hand the host the gradient-free copies of the weights that autocast just made.
        torch.clear_autocast_cache()
        return scores

    def predict(self, batch: Batch, rows: slice) -> Tensor:
        """The bare pass of `frame_scores`. A host whose student takes more than the mel overrides it."""
        return self.student(self.scale(self.features(batch, rows)))[0]

    def features(self, batch: Batch, rows: slice) -> Tensor:
        return self.mel(batch.audio[rows]) if batch.features is None else batch.features[rows]

    def replace_layer(self, name: str, layer: nn.Module) -> None:
        """Put `layer` into the student, a frozen copy into the teacher, its weights into the optimiser."""
        old = list(self.student.get_submodule(name).parameters())
        layer.to(next(self.student.parameters()).device).train(self.student.training)
        if old and not any(parameter.requires_grad for parameter in old):
            raise UserError(f"The student's {name} is frozen, so a new layer in its place would never learn.")
        self.student.set_submodule(name, layer)
        if self.teacher is not None:
            self.teacher.set_submodule(name, deepcopy(layer).requires_grad_(False))
        if self.optimiser is not None:
            _swap_parameters(self.optimiser, old, list(layer.parameters()))


def _swap_parameters(
    optimiser: torch.optim.Optimizer, old: list[nn.Parameter], new: list[nn.Parameter]
) -> None:
    """In the old ones' place, since an optimiser's state is stored by position."""
    replaced, groups = set(old), [group["params"] for group in optimiser.param_groups]
    places = ((group, at) for group in groups for at, parameter in enumerate(group) if parameter in replaced)
    home, position = next(places, (groups[0], len(groups[0])))
    for group in groups:
        group[:] = [parameter for parameter in group if parameter not in replaced]
    home[position:position] = new


@contextmanager
def eval_mode(network: nn.Module, dropout: bool = False) -> Iterator[None]:
    """Set and restored part by part: some may be frozen, and hosts override `train`."""
    before = {part: part.training for part in network.modules()}
    for part in before:
        part.training = dropout and isinstance(part, DROPOUTS)
    try:
        yield
    finally:
        for part, training in before.items():
            part.training = training
