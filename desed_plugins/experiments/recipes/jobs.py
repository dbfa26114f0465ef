"""Carrying out one job, here or on a cluster's node. Each step has a process and a log of its own."""

import fcntl
import multiprocessing
import os
import signal
from collections.abc import Mapping
from dataclasses import dataclass, field
from multiprocessing import forkserver, resource_tracker
from pathlib import Path
from typing import Any

import torch

from desed_plugins.exits import clean_exit, resumption
from desed_plugins.experiments.recipes.plan import Evaluation, Job
from desed_plugins.experiments.recipes.results import Result
from desed_plugins.experiments.recipes.steps import Test, Training
from desed_plugins.messages import say
from desed_plugins.signals import deaf_children, is_stopping, listen, raise_if_stopping

LOG = "log.txt"
# A host changes its process for good. Forking from one that has done the slow imports saves seconds a step.
PROCESSES = multiprocessing.get_context("forkserver")
SLOW_IMPORTS = [__name__, "desed_plugins.experiments.training", "torch._dynamo"]


@dataclass(frozen=True)
class Device:
    environment: Mapping[str, str] = field(default_factory=dict)
    n_threads: int | None = None


class StepFailed(Exception):
    pass


def run_job(job: Job, device: Device) -> bool:
    """Whether all went well. A failure is said, and stored in the results that it concerns."""
    try:
        if job.model:
            _run_apart(Training(job.runs, job.model), device)
    except StepFailed as failure:
        _fail(job, job.evaluations, failure)
        return False
    went_well = True
    for evaluation in job.evaluations:
        try:
            result = _evaluate(evaluation, job.runs, device)
        except StepFailed as failure:
            _fail(job, [evaluation], failure)
            went_well = False
        else:
            result.save(job.runs)
            say(
                f"{result.title}: "
                + ", ".join(f"{name.upper()} {it:.4f}" for name, it in result.scores.items())
            )
    return went_well


def _evaluate(evaluation: Evaluation, runs: Path, device: Device) -> Result:
    first, *others = trainings = [Training(runs, model) for model in evaluation.models]
    if untrained := [it.folder.path for it in trainings if not it.is_done]:
        raise StepFailed(f"{len(untrained)} of its models are not trained, such as {untrained[0]}.")
    members = [Test(training, evaluation) for training in others]
    for test in (*members, Test(first, evaluation, members)):
        _run_apart(test, device)
    costs = [cost for training in trainings for cost in _costs(training.folder.records)]
    return evaluation.result.model_copy(
        update={
            "status": "finished",
            "scores": test.scores,
            "time_s": sum(record["time_s"].get("train", 0) for record in costs),
            "energy_kwh": sum(record["energy_kwh"].get("train", 0) for record in costs),
            "energy_estimated": sorted(
                {part for record in costs for part in record.get("energy_estimated", {}).get("train", ())}
            ),
            "interrupted": any(
                record["status"] == "running" for training in trainings for record in training.folder.records
            ),
            "validation_loss": {} if others else first.folder.validation_loss(),
        }
    )


def _costs(records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Those of one model's records whose time and energy add up to all of its own.

    A record includes the attempts that it resumed, unless it is too old to have `lacks_earlier_costs`.
    """
    totals = [record for record in records if "lacks_earlier_costs" in record]
    totals.sort(key=lambda record: record["time_s"].get("train", 0))
    return [record for record in records if record not in totals] + totals[-1:]


def _fail(job: Job, evaluations: list[Evaluation], failure: StepFailed) -> None:
    say(f"{job.title} failed: {failure}")
    for evaluation in evaluations:
        evaluation.result.model_copy(update={"status": "failed", "error": str(failure)}).save(job.runs)


def _run_apart(step: Training | Test, device: Device) -> None:
    if step.is_done:
        return
    log = step.folder.path / LOG
    log.parent.mkdir(parents=True, exist_ok=True)
    log.touch()
    process = PROCESSES.Process(target=_run, args=(step, device, log))
    raise_if_stopping()
    _start_server()
    process.start()
    # While the server was starting, there was no process yet that could have been told.
    if is_stopping():
        process.terminate()
    process.join()
    raise_if_stopping()
    if not step.is_done:
        *_, last_words = "", *log.read_text(errors="replace").strip().splitlines()
        code = process.exitcode or 0
        cause = f"Ended by {signal.Signals(-code).name}." if code < 0 else last_words
        raise StepFailed(f"{cause} See {log}")


def _start_server() -> None:
    """Deaf to the signals that stop a run: without it, this process could not wait for the steps to save."""
    PROCESSES.set_forkserver_preload(SLOW_IMPORTS)
    # Starting this helper unblocks the signals, so it comes first.
    resource_tracker.ensure_running()
    with deaf_children():
        forkserver.ensure_running()


def _run(step: Training | Test, device: Device, log: Path) -> None:
    os.environ.update(device.environment)
    if device.n_threads:
        torch.set_num_threads(device.n_threads)
    with log.open("a") as output, log.with_name(".lock").open("a") as lock:

        def tell(last_words: str) -> None:
            line = last_words.removeprefix("Error: ").removesuffix(str(resumption))
            print(" ".join(line.splitlines()), file=output, flush=True)

        with clean_exit(tell):
            listen()
            try:
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                say(f"Waiting for another process that is at work in {log.parent}")
                fcntl.lockf(lock, fcntl.LOCK_EX)
            for stream in (1, 2):
                os.dup2(output.fileno(), stream)
            if not step.is_done:
                step.run()
