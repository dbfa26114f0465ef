"""One training step through the real pipeline, with the batch as it was before and after each plugin."""

from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import torch

from desed_plugins.core.batch import Batch
from desed_plugins.core.hooks import CLIP_HOOKS
from desed_plugins.core.host import Host
from desed_plugins.core.pipeline import Pipeline, StepRunner
from desed_plugins.core.plugin import Plugin
from desed_plugins.core.step import Progress, Step
from desed_plugins.core.views import View

# So long a training that any plugin has begun by its last epoch.
N_EPOCHS = 10_000


@dataclass(frozen=True)
class Call:
    """One plugin's turn at one hook."""

    name: str
    plugin: Plugin
    hook: str
    step: Step
    """With the random stream as it stood before the call, so that the draws can be made again."""
    before: Batch
    after: Batch
    views: list[View]
    clips: list[int]
    """For each row, the clip that it is or is a view of."""


def trace(plugins: Mapping[str, Plugin], host: Host, batch: Batch, batch_index: int = 0) -> list[Call]:
    """In the host's last epoch. `batch` is left as it is."""
    pipeline = _Watched(plugins, len(batch.audio))
    runner = StepRunner(pipeline, host, Progress(host.n_epochs - 1, batch_index, warmup_fraction=1, ramp=1))
    with torch.no_grad():
        stacked = runner.prepare(deepcopy(batch))
        if pipeline.implements("edit_features"):
            pipeline.clips = stacked.repeat(torch.tensor(pipeline.clips)).tolist()
            runner.edit_features(host.mel(stacked.batch.audio))
    return pipeline.calls


class _Watched(Pipeline):
    def __init__(self, plugins: Mapping[str, Plugin], n_clips: int) -> None:
        super().__init__(plugins)
        self.calls: list[Call] = []
        self.clips = list(range(n_clips))

    def callers(self, hook: str) -> Iterator[tuple[str, Any]]:
        for name, call in super().callers(hook):
            yield name, partial(self._watch, name, hook, call) if hook in CLIP_HOOKS else call

    def _watch(self, name: str, hook: str, call: Callable[..., Any], batch: Batch, step: Step) -> Any:
        before, unused = deepcopy(batch), replace(step, rng=deepcopy(step.rng))
        results = call(batch=batch, step=step)
        views = list(chain.from_iterable(results)) if hook == "make_views" else []
        turn = Call(name, self.plugins[name], hook, unused, before, deepcopy(batch), views, self.clips)
        self.calls.append(turn)
        return results
