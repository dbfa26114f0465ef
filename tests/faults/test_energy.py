from types import SimpleNamespace

import pytest
import torch
from codecarbon.external.hardware import CPU, GPU
from codecarbon.external.ram import RAM

from desed_plugins.core.record import RunRecord
from desed_plugins.hosts import energy
from tests.support.runs import checkpoint_in, merged, train_embedded


def part(kind, **attributes):
    made = kind.__new__(kind)
    vars(made).update(attributes)
    return made


@pytest.mark.parametrize(
    ("cpu_mode", "gpu_counter", "estimated"),
    [("intel_rapl", 7, ["ram"]), ("cpu_load", 7, ["ram", "cpu"]), ("constant", None, ["ram", "cpu", "gpu"])],
)
def test_what_has_no_counter_is_marked(cpu_mode, gpu_counter, estimated):
    tracker, devices = energy.LocalTracker(), [SimpleNamespace(last_energy=gpu_counter)]
    tracker._hardware = [
        part(RAM),
        part(CPU, _mode=cpu_mode),
        part(GPU, devices=SimpleNamespace(devices=devices)),
    ]
    assert tracker.estimated == estimated


def test_no_setting_gives_a_tracker_a_service_to_ask(monkeypatch):
    monkeypatch.setenv("CODECARBON_ELECTRICITYMAPS_API_TOKEN", "x")
    monkeypatch.setenv("CODECARBON_USE_NATIONAL_GRID_ESO_API", "true")
    tracker = energy.LocalTracker()
    assert (tracker._electricitymaps_api_token, tracker._use_national_grid_eso_api) == ("", False)


def test_readings_on_the_way_count_nothing_twice(monkeypatch):
    trackers, start, record = [], energy.LocalTracker.start, RunRecord()
    monkeypatch.setattr(energy.LocalTracker, "start", lambda self: (trackers.append(self), start(self)))
    with energy.measured(record, "test") as read:
        for _ in range(3):
            trackers[0]._total_energy.kWh += 1
            read()
    assert record.energy_kwh["test"] == pytest.approx(3, abs=0.01)
    assert "ram" in record.energy_estimated["test"]


def test_a_resumed_run_adds_to_the_costs_of_its_checkpoint(tiny, tmp_path, capsys):
    train_embedded(merged(tiny, {"training": {"n_epochs": 1}}), tmp_path)
    content, last = checkpoint_in(tmp_path / "version_0"), tmp_path / "version_0/last.ckpt"
    content["desed_plugins"]["costs"] = {"time_s": 1e6, "energy_kwh": 5.0, "estimated": ["gpu"]}
    torch.save(content, last)
    record = train_embedded(tiny, tmp_path, resume_from_checkpoint=last).record
    assert (record.time_s["train"], record.energy_kwh["train"]) == pytest.approx((1e6, 5), rel=0.01)
    assert ("gpu" in record.energy_estimated["train"], "gpu" in record.energy_estimated["test"]) == (
        True,
        False,
    )
    assert "GPU, RAM): train 100" in capsys.readouterr().err
