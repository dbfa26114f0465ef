"""Where a DESED_task checkout differs from the papers' baseline, for `doctor`."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from desed_plugins.errors import UserError
from desed_plugins.hosts import papers
from desed_plugins.hosts.adapter import Adapter, Findings
from desed_plugins.hosts.checkout import local_sources, source_text
from desed_plugins.settings import read_yaml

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
    recipe, library = (
        source_text(local_sources(adapter.script)),
        source_text(adapter.root.glob("desed_task/**/*.py")),
    )
    default = re.search(r"""--conf_file["'],\s*default=["'](.+?)["']""", source_text([adapter.script]))
    config: dict[str, Any] = {}
    if path := config_path or (default and Path(default[1])):
        # The trial names what is wrong with the file.
        with suppress(UserError):
            config = read_yaml(path)
    return Findings(differences=list(_differences(adapter.script, recipe, library, config)))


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
