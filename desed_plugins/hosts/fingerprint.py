"""A model's answer to a made-up clip, by which `predict` knows that it has rebuilt the host's model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from desed_plugins.core.batch import Batch
from desed_plugins.core.host import Host

N_EMBEDDING_FRAMES = 496


def fingerprint(host: Host, net: Mapping[str, Any]) -> list[float]:
    """The student's mean logit for each class. `net` is that section of the config.

    Checkpoints store this, so the clip must never change.
    """
    device, position = next(host.student.parameters()).device, np.linspace(0, 1, host.geometry.n_samples)
    # NumPy keeps the numbers of its legacy generator the same for ever.
    noise = np.random.RandomState(0).standard_normal
    sweep = np.sin(np.pi / 2 * len(position) * position**2) * (position % 0.4 < 0.2)
    audio = (0.3 * sweep + 0.03 * noise(len(position))) * (position < 0.9)
    batch = Batch.of(torch.tensor(audio[None], dtype=torch.float32, device=device), torch.empty(1), ())
    if shape := embedding_shape(net):
        batch.embeddings = torch.tensor(noise(shape)).to(batch.audio)
    return host.frame_scores(batch, slice(None))[0].float().logit(eps=1e-4).mean(dim=-1).tolist()


def embedding_shape(net: Mapping[str, Any]) -> list[int] | None:
    """For one clip, with as many frames as BEATs gives."""
    if not net.get("use_embeddings"):
        return None
    frames = [] if net.get("embedding_type", "global") == "global" else [N_EMBEDDING_FRAMES]
    return [1, net["embedding_size"], *frames]
