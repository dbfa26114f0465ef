"""A host's model, rebuilt from its checkpoint and checked against what the host computed."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from desed_plugins.builtin.features import AmplitudeMel
from desed_plugins.core.batch import Batch
from desed_plugins.core.host import Host
from desed_plugins.core.stacking import Predictions
from desed_plugins.errors import UserError
from desed_plugins.hosts.fingerprint import fingerprint
from desed_plugins.hosts.script_host import Route
from desed_plugins.hosts.stamp import network_plugins
from desed_plugins.inference.answers import Answers
from desed_plugins.inference.networks import build_network, which_network
from desed_plugins.inference.runs import Run
from desed_plugins.inference.scaling import NO_COMPANIONS, Scaling, at_full_scale
from desed_plugins.inference.stored import Stored, Weights, read_stored
from desed_plugins.ops.tracing import Trace

# In logits, as an amount and as a share. A GPU's convolutions round to ten bits, and bfloat16 to seven.
TOLERANCE, BF16_TOLERANCE = 0.01, 0.1


@dataclass(kw_only=True)
class RebuiltHost(Host):
    route: Route | None = None
    """For a script that gives its network other inputs than the stock ones do."""

    def predict(self, batch: Batch, rows: slice) -> Tensor:
        embeddings = None if batch.embeddings is None else batch.embeddings[rows]
        return self.outputs(self.features(batch, rows), batch.audio[rows], embeddings).frames

    def outputs(self, mel: Tensor, audio: Tensor, embeddings: Tensor | None) -> Predictions:
        if self.route:
            args, kwargs = self.route(mel, audio, embeddings)
        else:
            args, kwargs = (self.scale(mel),), {} if embeddings is None else {"embeddings": embeddings}
        return Predictions(*self.student(*args, **kwargs)[:2])


@dataclass(frozen=True)
class Model:
    host: RebuiltHost
    """Its `student` is the network, whichever role that had."""
    stored: Stored

    @property
    def classes(self) -> list[str]:
        return self.stored.classes

    @property
    def uses_embeddings(self) -> bool:
        if route := self.host.route:
            return route.traces[1].reads(Route.EMBEDDINGS)
        return bool(self.stored.net.get("use_embeddings"))

    def __call__(self, audio: Tensor, embeddings: Tensor | None = None) -> Predictions:
        """For (clips, samples) of the length that it was trained on."""
        audio = at_full_scale(audio) if self.stored.is_fdy_sed else audio
        return self.host.outputs(self.host.mel(audio), audio, embeddings if self.uses_embeddings else None)


def load_model(
    path: Path, answers: Answers | None = None, role: str = "student", device: str = "cpu"
) -> Model:
    """`path` is a checkpoint or a run's folder."""
    answers = answers or Answers()
    stored = read_stored(Run.at(path).checkpoint, role, answers)
    scaling, mel = Scaling.of(stored, answers), AmplitudeMel(stored.feats)
    host = RebuiltHost(
        geometry=stored.geometry,
        groups=(),
        n_epochs=0,
        mel=mel,
        scale=scaling,
        student=build_network(stored, answers),
        route=Route({1: Trace.restored(inputs)}) if (inputs := stored.stamp.get("inputs")) else None,
    )
    network_plugins(stored.stamp).setup(host)
    if stored.stamp.get("fingerprint") and stored.stamped_weights:
        _load(host, stored.stamped_weights, stored)
        _check(replace(host, scale=replace(scaling, companions=NO_COMPANIONS)), stored, answers)
    _load(host, stored.weights, stored)
    torch.nn.ModuleList([mel, host.student]).to(device).requires_grad_(False).eval()
    return Model(host, stored)


def _load(host: Host, weights: Weights, stored: Stored) -> None:
    # THOP, with which the 2023 and 2024 recipes count MACs, leaves its counters among the weights.
    own = {key: it for key, it in weights.items() if not key.endswith(("total_ops", "total_params"))}
    try:
        host.student.load_state_dict(own)
    except RuntimeError as error:
        first_cause = str(error).splitlines()[1].strip()[:200]
        raise which_network(stored, f"has other layers ({first_cause})") from None


def _check(host: Host, stored: Stored, answers: Answers) -> None:
    tolerance = BF16_TOLERANCE if stored.stamp["plugins"].get("fast", {}).get("bf16") else TOLERANCE
    # A network that needs inputs which the checkpoint cannot describe gives no answer at all.
    with suppress(TypeError):
        if np.allclose(fingerprint(host, stored.net), stored.stamp["fingerprint"], tolerance, tolerance):
            return
    if not answers.network:
        raise which_network(stored, "answered a test signal otherwise than the stock CRNN does")
    raise UserError(
        f"With {answers.network}, {stored.path} answers a test signal otherwise than in training. Is that "
        "the file, and the config, that trained it? If the script's features or scaling were edited, only "
        "the script itself can predict."
    )
