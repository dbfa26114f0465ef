"""Carrying out one job, here or on a cluster's node. Each step has a process and a log of its own."""

import fcntl
import multiprocessing
import os
import signal
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import torch

from desed_plugins.errors import EXIT_CODE, UserError
from desed_plugins.experiments.recipes.plan import Evaluation, Job
from desed_plugins.experiments.recipes.results import Result
from desed_plugins.experiments.recipes.steps import Test, Training
from desed_plugins.messages import say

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
    PROCESSES.set_forkserver_preload(SLOW_IMPORTS)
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
    records = [record for training in trainings for record in training.folder.records]
    return evaluation.result.model_copy(
        update={
            "status": "finished",
            "scores": test.scores,
            "time_s": sum(record["time_s"].get("train", 0) for record in records),
            "energy_kwh": sum(record["energy_kwh"].get("train", 0) for record in records),
            "interrupted": any("train" not in record["time_s"] for record in records),
            "validation_loss": {} if others else first.folder.validation_loss(),
        }
    )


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
    process.start()
    process.join()
    if not step.is_done:
        *_, last_words = "", *log.read_text(errors="replace").strip().splitlines()
        code = process.exitcode or 0
        cause = f"Ended by {signal.Signals(-code).name}." if code < 0 else last_words
        raise StepFailed(f"{cause} See {log}")


def _run(step: Training | Test, device: Device, log: Path) -> None:
    os.environ.update(device.environment)
    if device.n_threads:
        torch.set_num_threads(device.n_threads)
    with log.open("a") as output, log.with_name(".lock").open("a") as lock:
        try:
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            say(f"Waiting for another process that is at work in {log.parent}")
            fcntl.lockf(lock, fcntl.LOCK_EX)
        for stream in (1, 2):
            os.dup2(output.fileno(), stream)
        try:
            if not step.is_done:
                step.run()
        except UserError as error:
            print(" ".join(str(error).splitlines()), file=sys.stderr)
            sys.exit(EXIT_CODE)
