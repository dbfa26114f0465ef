"""Runs the plugins around each step of a loop such as FDY-SED's `train`, which is a whole epoch."""

import logging
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from itertools import chain, islice
from typing import Any

import torch

from desed_plugins.core.pipeline import Pipeline
from desed_plugins.hosts.fdy_sed.host import LoopHost
from desed_plugins.hosts.fixes import rebound
from desed_plugins.hosts.step.plugged import PluggedStep
from desed_plugins.hosts.step.sizes import GroupSizes


class PluggedEpoch:
    def __init__(
        self, host: LoopHost, pipeline: Pipeline, plugged: PluggedStep, loop: Callable[[], Any], epoch: int
    ) -> None:
        """`loop` calls the script's, with its arguments."""
        self._host, self._pipeline, self._plugged, self._loop, self._epoch = (
            host,
            pipeline,
            plugged,
            loop,
            epoch,
        )
        self._loader = host.training_loader()
        self._n_batches = 1 if host.is_trial else len(self._loader)
        # The loop reads the sizes once. Tensors can still change under it if a step has more or fewer views.
        self._step_sizes = [torch.tensor(group.size) for group in host.groups]
        self._sizes = GroupSizes(host.state, [group.size for group in host.groups])
        self._loss_sums: dict[str, Any] = defaultdict(float)

    def run(self) -> Any:
        """What the loop returns, with the plugins' losses in its first figure, the total."""
        with ExitStack() as stack:
            if self._plugged.acts:
                stack.enter_context(self._host.flag_domains(self._loader))
            steps = stack.enter_context(closing(self._steps()))
            # The first step is prepared now, so that the sizes are right by the time that they are read.
            batches = chain([next(steps)], steps)
            if self._plugged.has_views:
                stack.enter_context(self._sizes.changed_to(self._step_sizes))
            figures = self._run_on(batches)
        if not self._pipeline.plugins:
            return figures
        means = {name: float(summed) / self._n_batches for name, summed in self._loss_sums.items()}
        line = [f"{name}: {mean:.3g}" for name, mean in means.items()]
        line += [f"{name}/activity: {n_steps}" for name, n_steps in self._pipeline.activity.items()]
        logging.getLogger().info("        " + ", ".join(line))
        if isinstance(figures, tuple) and figures and isinstance(figures[0], float):
            return (figures[0] + sum(means.values()), *figures[1:])
        return figures + sum(means.values()) if isinstance(figures, float) else figures

    def _run_on(self, batches: Iterable[Any]) -> Any:
        stand_in = _Loader(self._loader, batches, self._n_batches)
        with rebound(self._host.state, **{self._host.loader_key: stand_in}):
            return self._loop()

    def _steps(self) -> Generator[Any, None, None]:
        """The script's step runs while this is suspended."""
        plugged = self._plugged

        def rehearse(collated: Any) -> None:
            self._run_on([collated])

        for index, collated in enumerate(islice(self._loader, 1 if self._host.is_trial else None)):
            progress = self._host.progress(self._epoch, index)
            if not plugged.acts:
                plugged.pass_over(collated, progress, rehearse)
                yield collated
                continue
            with plugged.around(collated, progress, rehearse, calls_backward=True) as (items, batch, seams):
                for size, group in zip(self._step_sizes, batch.groups, strict=True):
                    size.fill_(group.size)
                yield items
            if plugged.has_views:
                self._sizes.check_read()
            for name, loss in seams.losses().items():
                self._loss_sums[name] = self._loss_sums[name] + loss.detach()


class _Loader:
    """Stands in for the script's loader."""

    def __init__(self, loader: Any, batches: Iterable[Any], n_batches: int) -> None:
        self._loader, self._batches, self._n_batches = loader, batches, n_batches

    def __iter__(self) -> Iterator[Any]:
        return iter(self._batches)

    def __len__(self) -> int:
        return self._n_batches

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)
