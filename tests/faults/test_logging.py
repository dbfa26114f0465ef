"""What the plugins did reaches the host's own log."""

import re

import pandas as pd

from tests.faults.support import RCT_AND_BDS


def logged(host, name):
    if host.is_loop:
        return list(map(float, re.findall(rf"{name}: ([^,\s]+)", (host.results() / "log.txt").read_text())))
    if not host.script:
        return pd.read_csv(host.results() / "metrics.csv")[f"train/plugins/{name}"].dropna().tolist()
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    return [
        it.value for it in EventAccumulator(str(host.results())).Reload().Scalars(f"train/plugins/{name}")
    ]


def test_losses_and_activity_are_logged(host):
    # FDY-SED logs after each epoch, the embedded trainer every 10 steps and DESED_task every 40.
    n_epochs, steps = (2, [4, 8]) if host.is_loop else (10, [40]) if host.script else (3, [10])
    host.change(training={"n_epochs": n_epochs})
    host.run(*RCT_AND_BDS)
    assert logged(host, "hard_mixup/activity") == steps
    assert 0 < logged(host, "bds/activity")[-1] <= steps[-1]
    assert min(logged(host, "self_consistency/frame")) > 0
