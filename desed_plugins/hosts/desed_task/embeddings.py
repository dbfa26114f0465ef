"""Shims and repairs for `train_pretrained.py`, whose clips come with stored embeddings."""

import inspect
import sys
from pathlib import Path
from typing import Any

from desed_plugins.errors import UserError, listed
from desed_plugins.hosts.desed_task.dataset_repairs import adjust_arguments, dataset_classes, dataset_modules
from desed_plugins.hosts.desed_task.invocation import Invocation
from desed_plugins.hosts.fixes import Fix, Patches, wrap

EXTRACT = "The 2024 recipe's extract_embeddings.py writes them for every set, and 2023's for all but eval."


def mac_count_without_class_mask(run: Invocation) -> Patches:
    """The 2023 recipe counts MACs on a clip, to which the shared datasets now append a class mask."""

    def count(original: Any, model: Any, config: Any, dataset: Any = None) -> Any:
        return original(model, config, dataset and [dataset[0][:5]])

    script = sys.modules["__main__"]
    if run.section("pretrained") and "embeddings = dataset[0]" in _source(script, "calculate_macs"):
        yield wrap(script, "calculate_macs", count)


def checked_embeddings(run: Invocation) -> Patches:
    """Every clip's stored embedding is looked for before any training."""

    def init(original: Any, dataset: Any, *args: Any, **kwargs: Any) -> None:
        stored = kwargs.get("embeddings_hdf5_file")
        if stored and not Path(stored).is_file():
            raise UserError(f"There are no embeddings at {Path(stored).resolve()}. {EXTRACT}")
        original(dataset, *args, **kwargs)
        if stored and hasattr(dataset, "ex2emb_idx"):
            clips = (Path(example).stem for example in dataset.examples)
            if lacking := [clip for clip in clips if clip not in dataset.ex2emb_idx]:
                raise UserError(f"{stored} has no embedding for {listed(lacking)}. {EXTRACT}")

    for datasets in dataset_modules() if run.section("pretrained") else ():
        for dataset_class in dataset_classes(datasets):
            yield wrap(dataset_class, "__init__", init)


def evaluation_gets_embeddings(run: Invocation) -> Patches:
    """The evaluation set is read with its embeddings, eval.hdf5, and for the length that they cover."""
    pretrained = run.section("pretrained")

    def adjust(arguments: dict[str, Any]) -> None:
        if not arguments.get("embeddings_hdf5_file"):
            stored = Path(pretrained["extracted_embeddings_dir"], pretrained["model"], "eval.hdf5")
            arguments["embeddings_hdf5_file"] = str(stored)
            arguments["embedding_type"] = run.section("net")["embedding_type"]
            arguments["pad_to"] = run.section("data")["audio_max_len"]

    if "extracted_embeddings_dir" in pretrained and run.flag("eval_from_checkpoint"):
        yield from (adjust_arguments(datasets.UnlabeledSet, adjust) for datasets in dataset_modules())


def _source(module: Any, name: str) -> str:
    return inspect.getsource(getattr(module, name)) if hasattr(module, name) else ""


EMBEDDING_SHIMS: tuple[Fix, ...] = (mac_count_without_class_mask,)
# The later one wraps the earlier, so the evaluation set's embeddings are checked too.
EMBEDDING_REPAIRS: tuple[Fix, ...] = (checked_embeddings, evaluation_gets_embeddings)
