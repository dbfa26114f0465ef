"""What the records of a system's runs say. A figure that one of them lacks is None."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from desed_plugins.core.record import read_record
from desed_plugins.experiments.submissions.metadata import nested
from desed_plugins.experiments.submissions.years import Year
from desed_plugins.inference.runs import Run

Record = Mapping[str, Any]
STAGES = {"training": "train", "devtest": "test", "evaluation": "evaluation"}


def devtest_score(run: Run, model: str, year: Year) -> Record:
    """That of the model and the post-processing which are submitted, by the year's scorer if there is one."""
    scores = [
        score
        for score in run.record.get("scores", ())
        if score["model"] == model
        and score["whole_test_set"]
        and score.get("post_processed", False) == bool(run.editors(model))
    ]
    return max(scores, key=lambda score: score["convention"] == year.convention, default={})


def devtest_results(scores: Sequence[Record], year: Year) -> dict[str, Any]:
    """Means over the runs, under their keys in the metadata."""
    results: dict[str, Any] = {}
    for key, figure in year.figures.items():
        each = [score.get(figure) for score in scores]
        results |= {key: mean(each), f"{key}_by_run": each}
    conventions = sorted({score["convention"] for score in scores if score})
    psds_section = next(iter(year.figures)).rpartition(".")[0]
    return nested(results | {f"{psds_section}.convention": ", ".join(conventions) or None})


def energy(by_run: Sequence[Mapping[str, Sequence[Record]]]) -> dict[str, Any]:
    """Means over the runs, each given as the records of each stage: one for each model that it averages."""
    kwh, estimated = {}, set()
    for name in (name for name in STAGES if name in by_run[0]):
        stage = STAGES[name]
        totals = [_total(it.get("energy_kwh", {}).get(stage) for it in run[name]) for run in by_run]
        kwh[name] = mean(totals)
        for record in (it for run in by_run for it in run[name] if stage in it.get("energy_kwh", {})):
            estimated.update(record.get("energy_estimated", {}).get(stage, ["unknown"]))
    return {"unit": "kWh"} | kwh | {"estimated": sorted(estimated)}


def stage_records(members: Sequence[Run]) -> dict[str, list[Record]]:
    return {"training": list(map(_training_record, members)), "devtest": [run.record for run in members]}


def mean(values: Sequence[float | None]) -> float | None:
    total = _total(values)
    return None if total is None else float(f"{total / len(values):.6g}")


def _total(values: Iterable[float | None]) -> float | None:
    values = list(values)
    return None if None in values else sum(filter(None, values))


def _training_record(run: Run) -> Record:
    """A run that only tested has it beside its checkpoint. One that covers only some attempts is left out."""
    record = run.record if "train" in run.record.get("time_s", {}) else read_record(run.checkpoint.parent)
    lacks_attempts = record.get("lacks_earlier_costs", bool(record.get("checkpoint")))
    return record if record.get("status") in ("trained", "finished") and not lacks_attempts else {}
