"""Where an FDY-SED checkout differs from the BDS paper's, for `doctor`."""

from contextlib import suppress
from pathlib import Path

from desed_plugins.data.host_configs import with_usual_sections
from desed_plugins.errors import UserError
from desed_plugins.hosts import papers
from desed_plugins.hosts.adapter import Findings
from desed_plugins.hosts.fdy_sed.config import DEFAULT_CONFIG, SERVER_CONFIG
from desed_plugins.settings import read_yaml

# FDY-SED's own, at 190bd36.
PAPERS_SETTINGS = {
    "batch_size": [12, 12, 24],
    "training.n_epochs": 200,
    "training.n_epochs_warmup": 50,
    "training.n_test_thresholds": 50,
    "training.median_window": [5, 11, 5, 5, 5, 67, 61, 49, 5, 17],
    "training.decode_weak_test": 1,
    "training.mixup_type": "soft",
    "training.time_mask_ratios": [5, 20],
    "training.transform.choice": [1, 0, 0],
    "feature.sr": 16000,
    "feature.audio_max_len": 10,
    "feature.hop_length": 256,
    "feature.n_mels": 128,
    "CRNN.n_filt": [32, 64, 128, 256, 256, 256, 256],
    "CRNN.n_RNN_cell": 256,
    "CRNN.activation": "cg",
    "CRNN.DY_layers": [0, 1, 1, 1, 1, 1, 1],
    "CRNN.pool_dim": "time",
    "scaler.dims": [0, 2],
}
LAST_EPOCH = (
    "The best epoch is tested; the published figures are the last epoch's. --tested_epoch last gives that."
)
BATCH_SCALING = (
    "As published, inputs are scaled over the whole batch, so a clip's scores depend on the others in it."
)


def examine(config_path: Path | None) -> Findings:
    differences = [LAST_EPOCH, papers.SCORER]
    # The trial names what is wrong with the files.
    with suppress(UserError):
        server = read_yaml(SERVER_CONFIG) if SERVER_CONFIG.exists() else {}
        config = with_usual_sections(read_yaml(config_path or DEFAULT_CONFIG))
        config = server | config["training"] | config if isinstance(config.get("training"), dict) else config
        differences[:0] = papers.differing_settings(config, PAPERS_SETTINGS, "the BDS paper's FDY-SED")
        if 0 in (config.get("scaler") or {}).get("dims", ()):
            differences.append(BATCH_SCALING)
    return Findings(differences=differences)
