"""What `doctor` says of an FDY-SED checkout."""

from contextlib import suppress
from importlib import import_module
from pathlib import Path

from desed_plugins.data.classes import DESED_CLASSES
from desed_plugins.errors import UserError
from desed_plugins.hosts import papers
from desed_plugins.hosts.adapter import Findings
from desed_plugins.hosts.energy import offline_energy_tracking
from desed_plugins.hosts.fdy_sed import config as configs
from desed_plugins.hosts.fdy_sed.repairs import REPAIRS
from desed_plugins.hosts.fdy_sed.script import checked_tables
from desed_plugins.hosts.fdy_sed.series import SERIES_REPAIRS
from desed_plugins.hosts.fixes import Fix, summary
from desed_plugins.hosts.saving import whole_checkpoints
from desed_plugins.hosts.stand_ins.swapping import fast_scoring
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
    fixes: list[Fix] = [offline_energy_tracking, whole_checkpoints, *REPAIRS, *SERIES_REPAIRS, checked_tables]
    findings = Findings(shims=[fast_scoring.__name__], repairs={fix.__name__: summary(fix) for fix in fixes})
    findings.differences = [LAST_EPOCH, papers.SCORER]
    classes = list(DESED_CLASSES)
    with suppress(ModuleNotFoundError):
        classes = list(import_module("utils.settings").get_labeldict())
    try:
        config = read_yaml(configs.SERVER_CONFIG) | configs.read_config(config_path or configs.DEFAULT_CONFIG)
        findings.differences[:0] = papers.differing_settings(
            config, PAPERS_SETTINGS, "the BDS paper's FDY-SED"
        )
        if 0 in (config.get("scaler") or {}).get("dims", ()):
            findings.differences.append(BATCH_SCALING)
        configs.checked_splits(config, config["batch_size"], configs.checked_classes(config, classes))
    except UserError as error:
        findings.missing += str(error).splitlines()
    return findings
