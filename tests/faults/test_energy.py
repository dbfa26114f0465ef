import time
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch
from codecarbon.core import gpu, gpu_nvidia, hardware_cache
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
    tracker = energy.LocalTracker()
    devices = [
        SimpleNamespace(gpu_index=0, last_energy=None),
        SimpleNamespace(gpu_index=1, last_energy=gpu_counter),
    ]
    tracker._hardware = [
        part(RAM),
        part(CPU, _mode=cpu_mode),
        part(GPU, gpu_ids=[1], devices=SimpleNamespace(devices=devices)),
    ]
    assert tracker.estimated == estimated


@pytest.fixture
def counters_kwh(monkeypatch):
    """Those of a mock driver's four GPUs, under codecarbon's own code."""
    counters = [0, 0, 0, 0]
    driver = Mock(
        nvmlDeviceGetCount=lambda: len(counters),
        nvmlDeviceGetHandleByIndex=lambda index: index,
        nvmlDeviceGetName=lambda index: "Mock",
        nvmlDeviceGetUUID=lambda index: f"GPU-uuid{index}",
        nvmlDeviceGetTotalEnergyConsumption=lambda index: counters[index] * 3.6e9,
        nvmlDeviceGetPowerUsage=lambda index: 0,
        nvmlDeviceGetEnforcedPowerLimit=lambda index: 0,
        nvmlDeviceGetUtilizationRates=lambda index: SimpleNamespace(gpu=0),
    )
    monkeypatch.setattr(gpu_nvidia, "pynvml", driver)
    monkeypatch.setattr(gpu, "PYNVML_AVAILABLE", True)
    monkeypatch.setattr(gpu, "is_nvidia_system", lambda: True)
    monkeypatch.setattr(hardware_cache, "_plans", {})
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,1,2")
    return counters


@pytest.mark.parametrize(
    ("used", "n_processes", "uuid", "expected_kwh"),
    [
        ([], 1, "uuid", 0),
        ([], 2, "uuid", 0),
        ([0], 1, "uuid", 8),
        ([1, 2], 1, "uuid", 2 + 4),
        ([0], 2, "uuid", 8 + 2),
        ([0], 1, "unknown", 8 + 2 + 4),
    ],
    ids=["cpu", "cpu processes", "one", "two", "a process for each", "all visible if it is not found"],
)
def test_only_the_gpus_in_use_count(used, n_processes, uuid, expected_kwh, counters_kwh, monkeypatch):
    record, visible = RunRecord(), (3, 1, 2)
    with energy.measured(record, "train"):
        monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(visible))
        monkeypatch.setattr(torch.cuda, "max_memory_reserved", lambda index: 512 * (index in used))
        monkeypatch.setattr(
            torch.cuda, "get_device_properties", lambda index: SimpleNamespace(uuid=f"{uuid}{visible[index]}")
        )
        monkeypatch.setattr(torch.distributed, "is_initialized", lambda: n_processes > 1)
        monkeypatch.setattr(torch.distributed, "get_world_size", lambda: n_processes)
        counters_kwh[:] = 1, 2, 4, 8
        # codecarbon takes no reading within 0.05 s of the last.
        time.sleep(0.06)
    assert record.energy_kwh["train"] == pytest.approx(expected_kwh, abs=0.01)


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
