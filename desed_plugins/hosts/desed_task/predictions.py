"""A pass of a script's student and teacher over a split, as in its test stage."""

import sys
from collections.abc import Iterator, Sequence
from copy import copy
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import ConcatDataset, DataLoader

from desed_plugins.core.host import eval_mode
from desed_plugins.data.split_names import VALIDATION
from desed_plugins.data.splits import Split
from desed_plugins.errors import UserError
from desed_plugins.hosts.desed_task.dataset_repairs import DATASETS_MODULE


def predict(
    module: Any, device: torch.device, split: Split
) -> Iterator[tuple[Sequence[str], dict[str, Any]]]:
    loader = module.test_dataloader()
    if split.name == VALIDATION:
        clips = _validation_clips(module, loader.dataset, split)
        loader = DataLoader(
            clips, module.hparams["training"]["batch_size_val"], num_workers=loader.num_workers
        )
    uses_embeddings, home = module.hparams.get("net", {}).get("use_embeddings"), module.device
    with eval_mode(module.to(device)):
        for audio, _labels, *further in loader:
            if not (paths := next((item for item in further if isinstance(item[0], str)), None)):
                raise UserError(
                    "The plugins cannot edit scores: the script's test batches have no file names."
                )
            stored = [item.to(device) for item in further if uses_embeddings and are_embeddings(item)]
            mel = module.mel_spec(audio.to(device))
            models = {"student": module.sed_student, "teacher": module.sed_teacher}
            yield paths, {name: module.detect(mel, model, *stored) for name, model in models.items()}
    module.to(home)


def are_embeddings(item: Any) -> bool:
    return isinstance(item, Tensor) and item.is_floating_point() and item.ndim > 1


def _validation_clips(module: Any, tested: Any, split: Split) -> Any:
    """A script that only tests has made no validation set, so one is made like its test set."""
    if hasattr(module, "scored_clips"):
        return module.scored_clips(split)
    while isinstance(tested, ConcatDataset):
        tested = tested.datasets[0]
    stock, config = sys.modules[DATASETS_MODULE].StronglyAnnotatedSet, module.hparams
    # A copy, so that a subclass of the user's still reads the clips.
    clips = copy(tested) if isinstance(tested, stock) else stock.__new__(stock)
    options = {"pad_to": config["data"]["audio_max_len"], "return_filename": True}
    if stored := getattr(tested, "embeddings_hdf5_file", None):
        options["embeddings_hdf5_file"] = str(Path(stored).with_stem(VALIDATION))
        options["embedding_type"] = tested.embedding_type
    stock.__init__(clips, config["data"][f"{VALIDATION}_folder"], split.labels, module.encoder, **options)
    return clips
