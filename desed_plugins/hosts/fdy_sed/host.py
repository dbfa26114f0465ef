"""The dict that FDY-SED's functions pass around, `train_cfg`, presented to plugins as a `Host`."""

from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, SequentialSampler

from desed_plugins.core.batch import Batch, Geometry
from desed_plugins.core.host import eval_mode
from desed_plugins.data.host_configs import data_section, with_usual_sections
from desed_plugins.data.splits import Split
from desed_plugins.errors import UserError
from desed_plugins.hosts import parts
from desed_plugins.hosts.description import undecided
from desed_plugins.hosts.fdy_sed.code import ScriptCode
from desed_plugins.hosts.groups import read_clip, source_in
from desed_plugins.hosts.options import LaunchOptions
from desed_plugins.hosts.script_host import ScriptHost
from desed_plugins.hosts.step.items import by_place
from desed_plugins.ops.companions import summarise
from desed_plugins.ops.streams import borrowed_streams


class LoopHost(ScriptHost):
    def __init__(
        self,
        code: ScriptCode,
        state: MutableMapping[str, Any],
        config: Mapping[str, Any],
        classes: list[str],
        options: LaunchOptions,
    ) -> None:
        """`config` is the script's own. `classes` count if it holds no label encoder."""
        self.code, self._classes = code, classes
        config = with_usual_sections(config)
        training = {**config["training"], **state}
        super().__init__(
            state,
            state,
            {**config, "training": training, "data": data_section(config)},
            code.root,
            options,
            geometry=Geometry.of(config["feature"]["sr"], config["feature"]),
            n_epochs=training["n_epochs"],
            seed=training["seed"],
            scale=lambda mel: state["scaler"](code.get("take_log")(mel)),
        )
        if isinstance(self.student, nn.DataParallel):
            raise UserError("The plugins run on one device. Leave out --multigpu.")

    @property
    def classes(self) -> list[str]:
        try:
            return parts.find_classes(self.state)
        except UserError:
            return self._classes

    @cached_property
    def loader_key(self) -> str:
        """Of the loader of training batches, which is the one that does not go through its clips in order."""
        if told := self._options.description.loader:
            parts.named(self._loaders, "loader", told)
            return told
        keys = [
            key
            for key, it in self._loaders.items()
            if it.batch_size is None or not isinstance(it.sampler, SequentialSampler)
        ]
        if len(keys) != 1:
            raise undecided(
                f"Which of {list(self._loaders)} gives the training batches?", "loader: trainloader"
            )
        return keys[0]

    def training_loader(self) -> DataLoader[Any]:
        return self.state[self.loader_key]

    def step_namespaces(self) -> Sequence[MutableMapping[str, Any]]:
        return self.code.namespaces

    def stock_inputs(self, batch: Batch, rows: slice) -> Any:
        # The scaler's statistics are those of the whole batch.
        return (self.scale(self.features(batch, slice(None)))[rows],), {}

    @cached_property
    def companions(self) -> dict[str, Any]:
        """All but one clip of the first test batch. `predict` scales each clip as if it were that one."""
        loader: Any = self._loader_of("test")
        clips = [read_clip(loader.dataset, n) for n in range(min(loader.batch_size, len(loader.dataset)))]
        with torch.no_grad(), borrowed_streams():
            return summarise(
                self.code.get("take_log")(self.mel(self._audio_in(loader.collate_fn(clips))))[:-1]
            )

    def predict_split(self, split: Split) -> Iterator[tuple[Sequence[str], dict[str, Any]]]:
        """In the script's own batches, on which its scaling depends."""
        with eval_mode(nn.ModuleDict(self.networks)):
            for collated in self._loader_of(split.name):
                paths = [it for it in by_place(collated).values() if isinstance(it[0], str)][-1]
                args, kwargs = self.inputs(
                    Batch.of(self._audio_in(collated), torch.empty(0), ()), slice(None)
                )
                yield paths, {role: network(*args, **kwargs) for role, network in self.networks.items()}

    @property
    def _loaders(self) -> dict[str, DataLoader[Any]]:
        return {key: it for key, it in self.state.items() if isinstance(it, DataLoader)}

    def _loader_of(self, split: str) -> DataLoader[Any]:
        """The last that fits, since the test set's is made last."""
        folder = Path(self.config["data"][f"{split}_folder"]).resolve()
        if not (fitting := [it for it in self._loaders.values() if source_in(it.dataset, folder)]):
            raise UserError(f"The script holds no loader of the clips in {folder}.")
        return fitting[-1]

    def _audio_in(self, collated: Any) -> Tensor:
        shaped = (
            it
            for it in by_place(collated).values()
            if getattr(it, "shape", ())[1:] == (self.geometry.n_samples,)
        )
        return next(shaped).to(next(self.student.parameters()).device)
