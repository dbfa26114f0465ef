"""What `doctor` says of a DESED_task checkout."""

import re
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

from desed_plugins.errors import UserError
from desed_plugins.hosts import papers
from desed_plugins.hosts.adapter import Adapter, Findings
from desed_plugins.hosts.checkout import local_sources
from desed_plugins.hosts.compat.shims import MODULE_SHIMS
from desed_plugins.hosts.desed_task.embeddings import EMBEDDING_REPAIRS, EMBEDDING_SHIMS, EXTRACT
from desed_plugins.hosts.desed_task.invocation import INVOCATION_REPAIRS, Invocation
from desed_plugins.hosts.desed_task.layouts import check_config
from desed_plugins.hosts.desed_task.resuming import RESUME_REPAIRS, last_checkpoint_every_epoch
from desed_plugins.hosts.desed_task.script import fix_before_start
from desed_plugins.hosts.desed_task.trainer_repairs import TRAINER_REPAIRS
from desed_plugins.hosts.fixes import Fix, Ledger, summary
from desed_plugins.hosts.stand_ins.swapping import fast_scoring

PAPERS_SETTINGS = {
    "training.batch_size": [12, 12, 24],
    "training.n_epochs": 200,
    "training.n_epochs_warmup": 50,
    "training.const_max": 2,
    "training.n_test_thresholds": 50,
    "data.fs": 16000,
    "data.audio_max_len": 10,
    "feats.n_window": 2048,
    "feats.hop_length": 256,
    "feats.n_mels": 128,
    "net.nb_filters": [16, 32, 64, 128, 128, 128, 128],
    "net.n_RNN_cell": 128,
    "net.dropout": 0.5,
}


def examine(adapter: Adapter, config_path: Path | None) -> Findings:
    findings, shims, repairs = Findings(), Ledger(), Ledger()
    with ExitStack() as stack:
        fix_before_start(stack, adapter.script, shims, repairs)
    recipe, library = _text(local_sources(adapter.script)), _text(adapter.root.glob("desed_task/**/*.py"))
    config: dict[str, Any] = {}
    try:
        run = _invocation(adapter.script, config_path)
        config = run.config
        findings.missing += _missing_embeddings(run)
        check_config(config)
        if run.classes:
            run.read_splits()
    except UserError as error:
        findings.missing += str(error).splitlines()

    def foreseen(fixes: Iterable[Fix]) -> list[Fix]:
        signs = _signs(recipe, config)
        return [fix for fix in fixes if signs.get(fix.__name__, True)]

    findings.shims = shims.names + [
        fix.__name__ for fix in foreseen([*MODULE_SHIMS, *EMBEDDING_SHIMS, fast_scoring])
    ]
    in_training = (*TRAINER_REPAIRS, last_checkpoint_every_epoch, *RESUME_REPAIRS)
    later = foreseen(INVOCATION_REPAIRS + EMBEDDING_REPAIRS + in_training)
    findings.repairs = {fix.__name__: summary(fix) for fix in repairs.fixes + later}
    findings.differences = list(_differences(adapter.script, recipe, library, config))
    return findings


def _invocation(script: Path, config_path: Path | None) -> Invocation:
    default = re.search(r"""--conf_file["'],\s*default=["'](.+?)["']""", _text([script]))
    if not (path := config_path or (default and default[1])):
        raise UserError(f"{script.name} has no default config. Give --conf_file.")
    with suppress(ModuleNotFoundError):
        import_module("local.classes_dict")
    return Invocation.of(Namespace(conf_file=path), set(), Path.cwd())


def _missing_embeddings(run: Invocation) -> list[str]:
    pretrained = run.section("pretrained")
    folder = Path(pretrained.get("extracted_embeddings_dir") or "", pretrained.get("model") or "").resolve()
    return (
        [f"There are no embeddings in {folder}. {EXTRACT}"]
        if pretrained and not any(folder.glob("*.hdf5"))
        else []
    )


def _signs(recipe: str, config: Mapping[str, Any]) -> dict[str, Any]:
    """Whether each fix will act that can tell only once the script runs. Those not named here always do."""
    training, pretrained = config.get("training") or {}, config.get("pretrained")
    evaluates, threshold_free = "eval_from_checkpoint" in recipe, "compute_psds_from_scores" in recipe
    return {
        "epoch_end_hooks": re.search(r"def (training|validation|test)_epoch_end", recipe),
        "unexpected_class_mask": re.search(r"padded_indxs.* = batch", recipe)
        and "classes_mask" not in recipe,
        "full_precision_ends": not str(training.get("precision", 32)).startswith("32"),
        "mac_count_without_class_mask": pretrained and "embeddings = dataset[0]" in recipe,
        "cpu_without_gpu": not torch.accelerator.is_available()
        and re.search(r'"--gpus",\s*default="[^0]', recipe),
        "seed_zero_seeds": training.get("seed") == 0,
        "evaluation_audio_resampled": evaluates,
        "checked_embeddings": pretrained,
        "evaluation_gets_embeddings": pretrained and evaluates,
        "results_kept_apart": "self.exp_dir =" in recipe,
        "teacher_files_hold_teacher": evaluates and not threshold_free,
        "false_alarms_count_threshold_free": threshold_free,
        "one_mixup_for_all_inputs": "def apply_mixup" in recipe,
    }


def _differences(script: Path, recipe: str, library: str, config: Mapping[str, Any]) -> Iterator[str]:
    net, scaler = config.get("net") or {}, config.get("scaler") or {}
    if script.name != "train_sed.py" or not re.search("202[12]", script.parent.name):
        yield "The RCT paper used the 2021 train_sed.py at 7011829, the BDS paper the 2022 one at ffb3d49."
    if config:
        yield from papers.differing_settings(config, PAPERS_SETTINGS)
        yield from papers.differing_settings(config, {"net.activation": "cg"}, "the RCT paper")
    if "apply_specaugment" in library and (net.get("specaugm_t_p", 1) or net.get("specaugm_f_p", 1)):
        yield "The CRNN applies SpecAugment; the papers' did not. net.specaugm_t_p and _f_p of 0 turn it off."
    if scaler.get("normtype") == "minmax" and "* 2 - 1" in library:
        yield "Inputs are scaled to [-1, 1]; the papers' were scaled to [0, 1]. No setting changes that."
    if net.get("use_embeddings"):
        yield "The network also takes pretrained embeddings; the papers' did not."
        if "def apply_mixup" not in recipe:
            yield "The host's mixup mixes the mel and the labels, but not the embeddings."
    if "maestro" in recipe:
        yield "MAESTRO's classes are trained too, and count in choosing the best model."
    if "compute_psds_from_scores" in recipe:
        yield "The threshold-free PSDS is about 0.01 higher than the papers' kind, with 50 thresholds."
    yield papers.SCORER
    if library:
        yield "As in the papers' baseline, the first step runs at the full learning rate, before the warm-up."
    if "rnn_layers" in net:
        yield "As in the papers' baseline, net.rnn_layers is ignored. The key that counts is n_layers_RNN."


def _text(sources: Iterable[Path]) -> str:
    return "\n".join(source.read_text(encoding="utf-8", errors="replace") for source in sources)
