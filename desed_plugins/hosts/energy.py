"""Energy measurement that never leaves the machine."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import codecarbon

from desed_plugins.core.record import RunRecord
from desed_plugins.hosts.fixes import Patches, replace


class LocalTracker(codecarbon.OfflineEmissionsTracker):
    """Even the offline tracker calls services if a `.codecarbon.config` says so. This one cannot."""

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
        super().__init__(*args, **kwargs | local)


def offline_energy_tracking() -> Patches:
    """codecarbon asks no cloud-metadata, geolocation or other service."""
    for module in (codecarbon, codecarbon.emissions_tracker):
        yield replace(module, "EmissionsTracker", LocalTracker)
        yield replace(module, "OfflineEmissionsTracker", LocalTracker)


@contextmanager
def measured(record: RunRecord, stage: str) -> Iterator[None]:
    """Add the block's time and energy to the record's figures for `stage`."""
    # Only energy is recorded, so the tracker need not know the country's grid.
    tracker = LocalTracker(force_carbon_intensity_g_co2e_kwh=0)
    tracker.start()
    started = time.perf_counter()
    try:
        yield
    finally:
        record.time_s[stage] = record.time_s.get(stage, 0) + time.perf_counter() - started
        if tracker.stop() is not None:
            kwh = tracker.final_emissions_data.energy_consumed
            record.energy_kwh[stage] = record.energy_kwh.get(stage, 0) + float(kwh)
