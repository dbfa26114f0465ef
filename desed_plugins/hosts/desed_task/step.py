"""Runs the plugins around a LightningModule's own `training_step`."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from desed_plugins.core.pipeline import Pipeline
from desed_plugins.core.record import RunRecord
from desed_plugins.hosts.desed_task.host import LightningHost
from desed_plugins.hosts.fixes import Patch, replace, wrap
from desed_plugins.hosts.step.plugged import PluggedStep
from desed_plugins.hosts.step.sizes import GroupSizes


@contextmanager
def plugged_in(host: LightningHost, pipeline: Pipeline, record: RunRecord | None = None) -> Iterator[None]:
    """While this lasts, the module's `training_step` runs through the pipeline."""
    module, plugged = host.module, PluggedStep(host, pipeline, record or RunRecord())
    sizes = GroupSizes(host.state, [group.size for group in host.groups])
    pipeline.setup(host)

    def step(host_step: Any, collated: Any, *args: Any, **kwargs: Any) -> Any:
        def rehearse(batch: Any) -> None:
            with unlogged(module):
                host_step(batch, *args, **kwargs)

        # Lightning passes the batch's index only to a step that takes it.
        batch_index = args[0] if args else module.trainer.fit_loop.epoch_loop.batch_idx
        progress, losses = host.progress(module.current_epoch, batch_index), {}
        if not plugged.acts:
            plugged.pass_over(collated, progress, rehearse)
            result = host_step(collated, *args, **kwargs)
        else:
            returns_loss = module.automatic_optimization
            with ExitStack() as stack:
                items, batch, seams = stack.enter_context(
                    plugged.around(collated, progress, rehearse, not returns_loss)
                )
                if plugged.has_views:
                    stack.enter_context(sizes.changed_to([group.size for group in batch.groups]))
                result = host_step(items, *args, **kwargs)
            if plugged.has_views:
                sizes.check_read()
            if result is None and returns_loss:
                return None
            losses = seams.losses()
            if returns_loss:
                result = _plus(result, losses)
        for name, loss in losses.items():
            module.log(f"train/plugins/{name}", loss.detach())
        for name, n_steps in pipeline.running_activity.items():
            module.log(f"train/plugins/{name}/activity", n_steps * 1.0)
        return result

    def train_dataloader(original: Any) -> Any:
        undo.enter_context(host.flag_domains(loader := original()))
        return loader

    with ExitStack() as undo:
        undo.enter_context(wrap(module, "training_step", step))
        if plugged.acts and host.given_loader is None:
            undo.enter_context(wrap(module, "train_dataloader", train_dataloader))
        elif plugged.acts:
            undo.enter_context(host.flag_domains(host.training_loader()))
        yield


def unlogged(module: Any) -> Patch:
    """For a step that is run outside of the Trainer's own loop."""
    return replace(module, "log", lambda *_args, **_kwargs: None)


def _plus(result: Any, losses: Mapping[str, Any]) -> Any:
    if isinstance(result, Mapping):
        return {**result, "loss": sum(losses.values(), result["loss"])}
    return sum(losses.values(), result)
