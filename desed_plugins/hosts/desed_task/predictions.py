"""A pass of a script's student and teacher over a split, as in its test stage."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import ConcatDataset, DataLoader

from desed_plugins.core.host import eval_mode
from desed_plugins.data.split_names import VALIDATION
from desed_plugins.data.splits import Split
from desed_plugins.errors import UserError
from desed_plugins.hosts.desed_task.dataset_repairs import DATASETS
from desed_plugins.hosts.desed_task.host import LightningHost
from desed_plugins.hosts.desed_task.step import unlogged
from desed_plugins.hosts.groups import source_in
from desed_plugins.hosts.step.items import by_place


class _Answered(BaseException):
    """Ends the script's test step before it decodes anything."""


def predict(
    host: LightningHost, device: torch.device, split: Split
) -> Iterator[tuple[Sequence[str], dict[str, Any]]]:
    """Through the script's own `test_step`, so that the networks get whatever it gives them."""
    module, home = host.module, host.module.device
    answers: dict[str, Any] = {}
    loader = module.test_dataloader()
    if split.name == VALIDATION:
        clips = _validation_clips(module, loader.dataset, split)
        batch_size = module.hparams["training"]["batch_size_val"]
        loader = DataLoader(clips, batch_size, num_workers=loader.num_workers, collate_fn=loader.collate_fn)
    networks = host.networks

    def keep(role: str, _network: Any, _inputs: Any, outputs: Any) -> None:
        answers.setdefault(role, outputs)
        if len(answers) == len(networks):
            raise _Answered

    with eval_mode(module.to(device)), unlogged(module), ExitStack() as hooks:
        for role, network in networks.items():
            hooks.enter_context(network.register_forward_hook(partial(keep, role)))
        for index, batch in enumerate(loader):
            if not (paths := next((it for it in by_place(batch).values() if isinstance(it[0], str)), None)):
                raise UserError(
                    "The plugins cannot edit scores: the script's test batches have no file names."
                )
            with suppress(_Answered):
                module.test_step(module.transfer_batch_to_device(batch, device, 0), index)
            yield paths, dict(answers)
            answers.clear()
    module.to(home)


def _validation_clips(module: Any, tested: Any, split: Split) -> Any:
    """A script that only tests has made no validation set, so one is made like its test set."""
    if hasattr(module, "scored_clips"):
        return module.scored_clips(split)
    folder = Path(module.hparams["data"][f"{VALIDATION}_folder"]).resolve()
    if own := source_in(getattr(module, "valid_data", None) or (), folder):
        return own
    while isinstance(tested, ConcatDataset):
        tested = tested.datasets[0]
    datasets = sys.modules[next(it for it in type(tested).__mro__ if it.__name__ in DATASETS).__module__]
    stock, config = datasets.StronglyAnnotatedSet, module.hparams
    # A copy, so that a subclass of the user's still reads the clips.
    clips = copy(tested) if isinstance(tested, stock) else stock.__new__(stock)
    options = {"pad_to": config["data"]["audio_max_len"], "return_filename": True}
    if stored := getattr(tested, "embeddings_hdf5_file", None):
        options["embeddings_hdf5_file"] = str(Path(stored).with_stem(VALIDATION))
        options["embedding_type"] = tested.embedding_type
    stock.__init__(clips, config["data"][f"{VALIDATION}_folder"], split.labels, module.encoder, **options)
    return clips
