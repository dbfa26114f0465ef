"""FDY-SED's `train_cfg`, presented to plugins as a `Host`."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from desed_plugins.core.batch import Batch, Geometry, Supervision, lay_out
from desed_plugins.core.host import Host, eval_mode
from desed_plugins.core.step import Progress, warmup_fraction
from desed_plugins.data.split_names import VALIDATION
from desed_plugins.data.splits import Split
from desed_plugins.hosts.fdy_sed.checkpoint import NETWORKS
from desed_plugins.ops.companions import summarise
from desed_plugins.ops.streams import borrowed_streams


class LoopHost(Host):
    def __init__(self, script: Any, train_cfg: dict[str, Any], feature: Mapping[str, Any]) -> None:
        self.script = script
        self.train_cfg = train_cfg
        super().__init__(
            geometry=Geometry.of(feature["sr"], feature),
            groups=lay_out(zip(Supervision, train_cfg["batch_sizes"], strict=True)),
            n_epochs=train_cfg["n_epochs"],
            # A run that only tests gives the network its layers before the script has made these.
            mel=train_cfg.get("feat_ext", nn.Identity()),
            scale=lambda features: train_cfg["scaler"](script.take_log(features)),
            optimiser=train_cfg.get("optimizer"),
            student=train_cfg["net"],
            teacher=train_cfg["ema_net"],
            seed=train_cfg["seed"],
        )

    def progress(self, batch_index: int) -> Progress:
        scheduler = self.train_cfg["scheduler"]
        warmed_up = warmup_fraction(scheduler.step_num, scheduler.rampup_length)
        return Progress(self.train_cfg["epoch"], batch_index, warmed_up, scheduler._get_scaling_factor())

    def predict(self, batch: Batch, rows: slice) -> Tensor:
        # The scaler's statistics are those of the whole batch.
        return self.student(self.scale(self.features(batch, slice(None)))[rows])[0]

    @cached_property
    def companions(self) -> dict[str, Any]:
        """All but one clip of the first test batch. `predict` scales each clip as if it were that one."""
        loader, device = self.train_cfg["testloader"], self.train_cfg["device"]
        with torch.no_grad(), borrowed_streams():
            clips = [loader.dataset[n][0] for n in range(min(loader.batch_size, len(loader.dataset)))]
            return summarise(self.script.take_log(self.mel(torch.stack(clips).to(device)))[:-1])

    def predict_split(self, split: Split) -> Iterator[tuple[Sequence[str], dict[str, Any]]]:
        """In the script's own batches, on which its scaling depends."""
        models = {role: self.train_cfg[key] for role, key in NETWORKS.items()}
        with eval_mode(nn.ModuleDict(models)):
            for audio, *_, paths in self.train_cfg[
                "validloader" if split.name == VALIDATION else "testloader"
            ]:
                inputs = self.scale(self.mel(audio.to(self.train_cfg["device"])))
                yield paths, {name: model(inputs) for name, model in models.items()}
