"""The hooks, in the order in which they are called. An implementation names only the arguments it uses."""

# mypy: disable-error-code="empty-body"

from __future__ import annotations

from typing import TYPE_CHECKING

import pluggy

# Only named here, so that plugins which edit scores load without torch.
if TYPE_CHECKING:
    from torch import Tensor

    from desed_plugins.core.batch import Batch
    from desed_plugins.core.host import Host
    from desed_plugins.core.stacking import Outputs
    from desed_plugins.core.step import Step
    from desed_plugins.core.views import View
    from desed_plugins.data.scores import Scores

PROJECT = "desed_plugins"
CLIP_HOOKS = ("edit_audio", "make_views", "edit_features")
"""Those that change what the networks hear."""
STEP_HOOKS = (*CLIP_HOOKS, "extra_losses")
hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


class Hooks:
    @hookspec
    def setup(self, host: Host) -> None:
        """Before training: raise `UserError` if the host lacks what the plugin needs."""

    @hookspec
    def edit_audio(self, batch: Batch, step: Step) -> None:
        """Change the original clips, before any view is made."""

    @hookspec
    def make_views(self, batch: Batch, step: Step) -> list[View]:
        """Return altered copies of groups. The host's losses run over them as over the originals."""

    @hookspec
    def edit_features(self, batch: Batch, step: Step) -> None:
        """Change `batch.features`, views included, before the host's own augmentation."""

    @hookspec
    def extra_losses(self, outputs: Outputs, step: Step) -> dict[str, Tensor]:
        """Return named, weighted scalars to add to the host's loss."""

    @hookspec
    def edit_scores(self, scores: Scores) -> None:
        """After training: change `scores`, in place or by assigning its arrays, before they are scored.

        It is called for each group of clips that share their frame times, and must treat each clip alone.
        """
