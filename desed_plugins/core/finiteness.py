"""Finding where NaN or infinity first entered training, with one wait for the device in each step."""

from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor, nn

from desed_plugins.errors import UserError, listed
from desed_plugins.ops.processes import gathered

HOSTS_LOSS = "the host's own loss"


class NonFinite(UserError):
    """Raised in all the processes that train together."""


class FiniteWatch:
    """Values are noted in the order in which they are made, so the first bad one names the cause."""

    def __init__(self, student: nn.Module, position: Callable[[], str]) -> None:
        """`position` names the current step."""
        self._student, self._position = student, position
        self._notes: list[tuple[str, str, Tensor]] = []
        self._losses: dict[str, None] = {}
        self._last_update: str | None = None

    def note(self, source: str, *values: Tensor | None) -> None:
        # A sum is finite only if all its terms are, and costs less than a mask.
        sums = (it.detach().sum(dtype=torch.float32) for it in values if it is not None)
        self._notes += [(self._position(), source, it) for it in sums]

    def note_loss(self, source: str, loss: Tensor) -> None:
        self.note(source, loss)
        self._losses[source], self._last_update = None, self._position()

    def check_outputs(self, outputs: Iterable[Tensor], changed_by: Sequence[str]) -> None:
        """Before the host's losses: a cross-entropy of NaN raises on a CPU, and leaves a GPU unusable."""
        layers = f" (with the layers of {listed(changed_by)})" if changed_by else ""
        self._check(f"the student's outputs{layers}, and so {HOSTS_LOSS}", outputs)

    def check_weights(self) -> None:
        """Before they are validated or saved."""
        self._check("the student's weights", self._student.parameters())

    def _check(self, source: str, values: Iterable[Tensor]) -> None:
        n_earlier = len(self._notes)
        self.note(source, *values)
        notes, self._notes = self._notes, []
        device = notes[-1][-1].device
        finite = torch.stack([total.to(device) for *_, total in notes]).isfinite().tolist()
        fault = None
        if not all(finite):
            position, source, _ = notes[first := finite.index(False)]
            # Only a bad update explains the student's own values, if its weights have one.
            if first >= n_earlier and self._last_update and not self._has_finite_weights():
                position, source = self._last_update, f"the gradient of {' or of '.join(self._losses)}"
            fault = f"Training stopped at {position}: non-finite values (NaN or infinity) in {source}."
        if fault := next(filter(None, gathered(fault)), None):
            raise NonFinite(f"{fault} No checkpoint has them.")

    def _has_finite_weights(self) -> bool:
        return all(weights.isfinite().all() for weights in self._student.parameters())
