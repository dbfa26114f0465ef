"""The post-processing that a model was tested with: its run's plugins, or else its host's own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from desed_plugins.core.plugin_set import PluginSet
from desed_plugins.core.selection import PluginRequest
from desed_plugins.data.scores import Scores
from desed_plugins.errors import UserError, listed
from desed_plugins.inference.stored import Stored
from desed_plugins.plugins.weak_masking import WeakMasking
from desed_plugins.post_processing.final_scores import Needs, rehearse
from desed_plugins.scoring.decoding import smooth


@dataclass(frozen=True)
class PostProcessing:
    editors: dict[str, Callable[..., Any]]
    options: dict[str, dict[str, Any]]

    @classmethod
    def of(cls, stored: Stored, tuned: dict[str, Any] | None, request: PluginRequest) -> "PostProcessing":
        """`tuned` is what the run's record has. `request` takes the place of the plugins, or sets options."""
        trained = {
            name: it for name, it in (tuned or stored.stamp.get("editors", {})).items() if name != "average"
        }
        if request.names is None and not (tuned or trained or request.assignments):
            return _of_host(stored)
        plugins = PluginSet(request.resolve(trained if request.names is None else None))
        editors = dict(plugins.callers("edit_scores"))
        if others := sorted(plugins.plugins.keys() - editors.keys() | editors.keys() & {"average"}):
            raise UserError(
                f"Only post-processing can be chosen now, unlike {listed(others)}. "
                "To average, name several checkpoints."
            )
        if rehearse(plugins, stored.classes) != Needs():
            raise UserError(
                f"The post-processing of {stored.path} is tuned on data, and no finished test beside it says "
                "to what. Name the folder of a run that tested it, or choose with --plugins and --set."
            )
        return cls(dict(editors), plugins.options)

    def __call__(self, raw: Scores) -> Scores:
        scores = raw.copy()
        for name, edit in self.editors.items():
            edit(scores=scores)
            scores.check(name)
            if not np.array_equal(scores.times_s, raw.times_s):
                raise UserError(f"{name} changes the times of the frames, so its windows cannot be joined.")
        return scores


def _of_host(stored: Stored) -> PostProcessing:
    def edit(scores: Scores) -> None:
        if stored.weak_decoding:
            WeakMasking(whole_clip=stored.weak_decoding > 1).edit_scores(scores)
        scores.frames = smooth(scores.frames, stored.median_frames)

    options = {"median_frames": stored.median_frames, "weak_decoding": stored.weak_decoding}
    masking = "weak masking and " if stored.weak_decoding else ""
    return PostProcessing({f"the host's {masking}median filter": edit}, {"host": options})
