"""Shims on a script's LightningModule, for the length of one `fit` or `test`."""

import dis
import inspect
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from desed_plugins.hosts.fixes import Patches, replace, wrap
from desed_plugins.hosts.trainer_calls import TrainerCall

HOOK_STAGES = {"training": "train", "validation": "validation", "test": "test"}


def epoch_end_hooks(call: TrainerCall) -> Patches:
    """`validation_epoch_end(outputs)` and its like, removed in Lightning 2."""
    for old, new in HOOK_STAGES.items():
        if hook := getattr(call.module, f"{old}_epoch_end", None):
            outputs: list[Any] = []
            yield replace(call.module, f"{old}_epoch_end", None)
            yield _override(call.module, f"on_{new}_batch_end", partial(_collect, outputs))
            yield _override(call.module, f"on_{new}_epoch_end", partial(_end_epoch, hook, outputs))


def scheduler_step(call: TrainerCall) -> Patches:
    """Lightning 2 steps a scheduler that is not torch's only through a hook, whose arguments changed."""
    hook = call.module.lr_scheduler_step
    if "optimizer_idx" in inspect.signature(hook).parameters:
        yield replace(call.module, "lr_scheduler_step", lambda scheduler, metric: hook(scheduler, 0, metric))
    elif hook.__module__.startswith("pytorch_lightning"):
        yield replace(call.module, "lr_scheduler_step", lambda scheduler, metric: hook(scheduler, metric))


def unexpected_class_mask(call: TrainerCall) -> Patches:
    """Since 2024 the shared datasets append a class mask, which the older recipes' steps do not unpack."""

    def step(n_items: int, original: Any, batch: Any, *args: Any) -> Any:
        has_mask = len(batch) == n_items + 1 and getattr(batch[-1], "dtype", None) == torch.bool
        return original(batch[:-1] if has_mask else batch, *args)

    for name in (f"{stage}_step" for stage in HOOK_STAGES):
        if n_items := _items_unpacked(type(call.module), name):
            yield wrap(call.module, name, partial(step, n_items))


def full_precision_ends(call: TrainerCall) -> Patches:
    """Under mixed precision the mel, the output layers and the losses stay in float32.

    CUDA's autocast refuses BCELoss, and 16-bit scores round to 1 and cannot be decoded.
    """
    if not str(call.trainer.precision).endswith("-mixed"):
        return
    ends = {"mel_spec", "dense", "dense_softmax", "supervised_loss", "selfsup_loss"}
    for name, part in call.module.named_modules():
        if name.rpartition(".")[-1] in ends:
            yield wrap(part, "forward", _in_float32)
        elif name in ("sed_student", "sed_teacher"):
            yield part.register_forward_hook(lambda _, __, outputs: tuple(map(_as_float32, outputs)))


def _in_float32(forward: Any, *inputs: Tensor) -> Any:
    with torch.autocast(inputs[0].device.type, enabled=False):
        return forward(*map(_as_float32, inputs))


def _as_float32(value: Any) -> Any:
    return value.float() if isinstance(value, Tensor) and value.is_floating_point() else value


def _override(module: Any, name: str, wrapper: Any) -> Any:
    # Not `wrap`: Lightning looks through `functools.wraps`, and skips hooks that it finds to be its own.
    original = getattr(module, name)
    return replace(module, name, lambda *args, **kwargs: wrapper(original, *args, **kwargs))


def _collect(collected: list[Any], original: Any, outputs: Any, *args: Any, **kwargs: Any) -> None:
    original(outputs, *args, **kwargs)
    if outputs is not None:
        collected.append(outputs)


def _end_epoch(old_hook: Any, collected: list[Any], original: Any) -> None:
    old_hook(collected.copy())
    collected.clear()
    original()


def _items_unpacked(module_class: type, step: str) -> int | None:
    """The number of names in the step's `a, b, c = batch`, here or in a base class."""
    for owner in module_class.__mro__:
        if function := vars(owner).get(step):
            batch = list(inspect.signature(function).parameters)[1]
            for load, unpack in pairwise(dis.get_instructions(inspect.unwrap(function))):
                if load.argval == batch and unpack.opname in ("UNPACK_SEQUENCE", "UNPACK_EX"):
                    return unpack.arg if unpack.opname == "UNPACK_SEQUENCE" else None
    return None
