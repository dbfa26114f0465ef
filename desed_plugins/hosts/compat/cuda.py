"""The shim for scripts that take a GPU for granted."""

import torch

from desed_plugins.hosts.fixes import Patches, replace


def cuda_calls_on_cpu() -> Patches:
    """Scripts choose a GPU, and move tensors to it, even when there is none."""
    if not torch.cuda.is_available():
        yield replace(torch.cuda, "set_device", lambda device: None)
        yield replace(torch.cuda, "current_device", lambda: 0)
        yield replace(torch.Tensor, "cuda", lambda tensor, *_args, **_kwargs: tensor)
