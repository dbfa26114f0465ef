"""Weak tags between 0 and 1, which a mix of clips gives and the hosts would round up."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from desed_plugins.core.batch import Batch, Supervision
from desed_plugins.core.plugin_set import PluginSet
from desed_plugins.errors import UserError, listed


class SoftTags(TorchFunctionMode):
    """Hosts round weak tags up to 1 inside their step. While this is entered, their BCE gets the soft ones.

    Only the target is exchanged, so the loss keeps whatever weight the step gives it.
    """

    def __init__(self, batch: Batch) -> None:
        super().__init__()
        self._batch = batch
        self._rows = [group.rows for group in batch.groups if group.supervision is Supervision.WEAK]
        self._were_used = not self._rows

    def __torch_function__(
        self, function: Callable[..., Any], _types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if function is torch.nn.functional.binary_cross_entropy and self._rows:
            args = (args[0], self._softened(args[1]), *args[2:])
        return function(*args, **(kwargs or {}))

    def check_used(self) -> None:
        if not self._were_used:
            raise UserError(
                "The plugins mix weak tags into soft ones, which the host's step would round up unless its "
                "weak loss is torch's binary cross-entropy over the weak clips. It is not. Use that loss, or "
                "hard_mixup."
            )

    def _softened(self, target: Tensor) -> Tensor:
        tags = torch.cat([self._batch.labels[rows].amax(dim=-1) for rows in self._rows])
        if target.shape != tags.shape:
            return target
        self._were_used = True
        if (class_mask := self._batch.class_mask) is not None:
            tags *= torch.cat([class_mask[rows] for rows in self._rows])
        # Another loss can have a target of this shape, such as one on the strong clips' tags.
        return torch.where((target == (tags > 0)).all(), tags.to(target.dtype), target)


def refuse_soft_tags(plugins: PluginSet, weak_loss: str) -> None:
    """For a config that names another loss than BCE. Of a script's own edits, only `SoftTags` can tell."""
    by_name = plugins.plugins.items()
    if names := [name for name, it in by_name if it.replaces_mixup or it.blends_views]:
        raise UserError(
            f"Weak tags are mixed into soft ones by {listed(names)}, but {weak_loss} would get them rounded "
            "up. Use binary cross-entropy, or hard_mixup."
        )
