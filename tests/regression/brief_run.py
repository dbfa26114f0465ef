"""A brief, seeded run of rct,bds on generated sounds, and its comparison with the stored scores.

After a change that is meant to alter training, store new ones: python -m tests.regression.brief_run
"""

import json
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from desed_plugins.builtin.mean_teacher import MeanTeacher
from desed_plugins.data.generated_sounds import generate_soundbank
from desed_plugins.data.soundscapes import write_soundscapes
from desed_plugins.experiments.demo import demo_settings
from desed_plugins.hosts.fixes import wrap
from tests.support.runs import merged, train_embedded

STORED = Path(__file__).with_name("scores.json")
PSDS_TOLERANCE = 0.03
"""Absolute. Rounding can move a detection across a threshold, and PSDS then jumps."""
LOSS_TOLERANCE = 0.01
"""Relative. The losses are means over all steps, so they move far less with rounding than PSDS does."""

CLIP_S = 3
N_CLIPS = {"synth": 60, "weak": 20, "unlabeled": 20, "test": 160}
# Nothing may turn a rounding error into another run: no dropout, no kink in the activation, no
# validation set to choose among the epochs, and a low learning rate (at 0.008 the errors grow).
CHANGES = {
    "training": {"batch_size": [6, 2, 2], "n_epochs": 10, "weak_split": 1, "enable_progress_bar": False},
    "feats": {"n_mels": 24},
    "net": {"dropout": 0, "activation": "cg", "nb_filters": [8, 16, 16, 32], "n_RNN_cell": 24}
    | {"pooling": [[2, 2], [1, 2], [1, 2], [1, 3]]},
    "opt": {"lr": 0.003},
}
# Nor may a score at the detector's threshold, which would redraw every switch. So all frames of real clips
# pass for background, and only late, since some of them hold events.
OPTIONS = ("bds.threshold=1", "bds.start_fraction=0.8")


def make_config(folder):
    rng = np.random.default_rng(0)
    bank = generate_soundbank(rng, 16000)
    return merged(demo_settings(bank, write_soundscapes(bank, folder, N_CLIPS, CLIP_S, rng)), CHANGES)


def measure(config, folder):
    """PSDS on the test set, and the mean of each training loss."""
    losses = defaultdict(list)

    def log(original, module, name, value, *args, **kwargs):
        if name.startswith("train/") and not name.endswith("/activity"):
            losses[name].append(value.item())
        original(module, name, value, *args, **kwargs)

    with wrap(MeanTeacher, "log", log):
        record = train_embedded(config, folder, "rct,bds", OPTIONS).record
    assert all(record.activity.values())
    return {
        "psds": {f"{it['model']}/{key}": it[key] for it in record.scores for key in ("psds1", "psds2")},
        "losses": {name: float(np.mean(values)) for name, values in losses.items()},
    }


def excesses(measured):
    """How far each figure is from the stored one, in units of its tolerance."""
    stored = json.loads(STORED.read_text())
    psds = {name: (measured["psds"][name] - it) / PSDS_TOLERANCE for name, it in stored["psds"].items()}
    losses = {
        name: (measured["losses"][name] / it - 1) / LOSS_TOLERANCE for name, it in stored["losses"].items()
    }
    return {name: abs(excess) for name, excess in (psds | losses).items()}


def check(measured):
    beyond = {name: round(excess, 1) for name, excess in excesses(measured).items() if not excess <= 1}
    assert not beyond, (
        f"Training no longer gives the stored scores. Off by so many tolerances: {beyond}. "
        "If that is meant, run python -m tests.regression.brief_run"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        figures = measure(make_config(Path(scratch, "data")), Path(scratch, "run"))
    STORED.write_text(json.dumps(figures, indent=2) + "\n")
