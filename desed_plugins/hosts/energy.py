"""Energy measurement that never leaves the machine."""

import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import codecarbon
import cpuinfo
import torch
from codecarbon.external.hardware import CPU, GPU, MODE_CPU_LOAD
from codecarbon.external.ram import RAM

from desed_plugins.core.record import RunRecord
from desed_plugins.hosts.fixes import Patch, Patches, replace

CPU_INFO = Path("/proc/cpuinfo")
MODELLED_CPU_MODES = (MODE_CPU_LOAD, "constant")


class LocalTracker(codecarbon.OfflineEmissionsTracker):
    """Even the offline tracker calls services if a `.codecarbon.config` says so. This one cannot.

    Of the machine's GPUs it counts those in use, as the challenge asks.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        writes_csv = "output_dir" in kwargs or kwargs.get("save_to_file", False)
        kwargs = {key: value for key, value in kwargs.items() if not key.startswith("save_to_")}
        local: dict[str, Any] = {
            "output_methods": [codecarbon.OutputMethod.CSV] if writes_csv else [],
            "emissions_endpoint": None,
            "electricitymaps_api_token": "",
            "use_national_grid_eso_api": False,
        }
        # It logs two lines before it reads its own `log_level`.
        logging.getLogger("codecarbon").setLevel(logging.ERROR)
        kwargs.setdefault("log_level", "error")
        self._codecarbons_gpu_ids: list[int] | None = None
        super().__init__(*args, **kwargs | local)

    def start(self) -> None:
        with _quick_cpu_name():
            super().start()

    def _measure_power_and_energy(self) -> None:
        """The GPUs are chosen at each reading, since a stage starts before its model is moved to one."""
        for part in self._hardware:
            if isinstance(part, GPU):
                if self._codecarbons_gpu_ids is None:
                    self._codecarbons_gpu_ids = part.gpu_ids
                in_use = _gpu_ids_in_use(part)
                part.gpu_ids = self._codecarbons_gpu_ids if in_use is None else in_use
        super()._measure_power_and_energy()

    @property
    def estimated(self) -> list[str]:
        """The components for which it has no energy counter to read."""
        names = []
        for part in self._hardware:
            if isinstance(part, CPU) and part._mode in MODELLED_CPU_MODES:
                names.append("cpu")
            elif isinstance(part, GPU) and any(
                it.last_energy is None for it in part.devices.devices if it.gpu_index in (part.gpu_ids or ())
            ):
                names.append("gpu")
            elif isinstance(part, RAM):
                names.append("ram")
        return names


def _gpu_ids_in_use(gpus: GPU) -> list[int] | None:
    """In the driver's numbering, which is not torch's. None if the driver does not know one by its UUID."""
    if not torch.cuda.is_initialized():
        return []
    visible = range(torch.cuda.device_count())
    used = {index for index in visible if torch.cuda.max_memory_reserved(index)}
    if used and torch.distributed.is_available() and torch.distributed.is_initialized():
        # The other processes have a GPU each, which Lightning hands out in order.
        used.update(visible[: torch.distributed.get_world_size()])
    ids = {it["uuid"]: it["gpu_index"] for it in gpus.devices.get_gpu_static_info()}
    uuids = [f"GPU-{torch.cuda.get_device_properties(index).uuid}" for index in sorted(used)]
    return [ids[uuid] for uuid in uuids] if all(uuid in ids for uuid in uuids) else None


def _quick_cpu_name() -> Patch:
    """codecarbon wants only the name, but cpuinfo takes over a second to measure the clock too."""
    name = CPU_INFO.exists() and re.search(r"^model name\s*: (.+)", CPU_INFO.read_text(), re.MULTILINE)
    return replace(cpuinfo, "get_cpu_info", lambda: {"brand_raw": name[1]}) if name else nullcontext()


def offline_energy_tracking() -> Patches:
    """codecarbon asks no cloud-metadata, geolocation or other service."""
    for module in (codecarbon, codecarbon.emissions_tracker):
        yield replace(module, "EmissionsTracker", LocalTracker)
        yield replace(module, "OfflineEmissionsTracker", LocalTracker)


@contextmanager
def measured(record: RunRecord, stage: str) -> Iterator[Callable[[], None]]:
    """Add the block's time and energy to the record's figures for `stage`.

    The block gets a function that adds what it has taken so far.
    """
    # Only energy is recorded, so the tracker need not know the country's grid.
    # The rest is codecarbon's default, which a `.codecarbon.config` must not change.
    tracker = LocalTracker(
        force_carbon_intensity_g_co2e_kwh=0, tracking_mode="machine", pue=1.0, allow_multiple_runs=True
    )
    tracker.start()
    counted_s, counted_kwh = time.perf_counter(), 0.0

    def read() -> None:
        nonlocal counted_s, counted_kwh
        tracker.flush()
        now_s, kwh = time.perf_counter(), float(tracker._total_energy.kWh)
        added = now_s - counted_s, kwh - counted_kwh
        counted_s, counted_kwh = now_s, kwh
        record.add_costs(stage, *added, tracker.estimated)

    try:
        yield read
    finally:
        read()
        tracker.stop()
