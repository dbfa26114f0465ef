"""Jobs on this machine, spread over its GPUs."""

import multiprocessing
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from queue import SimpleQueue

import torch

from desed_plugins.experiments.recipes.jobs import Device, run_job
from desed_plugins.experiments.recipes.plan import Job
from desed_plugins.messages import say

VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"


def devices(n_at_once: int | None) -> list[Device]:
    """One for each job at a time: by default one a GPU, or one in all. They share the cores evenly."""
    n_gpus = torch.cuda.device_count()
    gpus = (
        os.environ[VISIBLE_GPUS].split(",") if VISIBLE_GPUS in os.environ else list(map(str, range(n_gpus)))
    )
    n_at_once = n_at_once or n_gpus or 1
    n_threads = max(1, torch.get_num_threads() // n_at_once)
    return [Device({VISIBLE_GPUS: gpu}, n_threads) for gpu in islice(cycle(gpus[:n_gpus] or [""]), n_at_once)]


def run_here(waves: Sequence[Sequence[Job]], n_at_once: int | None) -> list[Job]:
    """Each wave starts when the one before has ended. Returns the jobs that failed."""
    free: SimpleQueue[Device] = SimpleQueue()
    for device in devices(n_at_once):
        free.put(device)

    def run(job: Job) -> bool:
        device = free.get()
        try:
            gpu = device.environment[VISIBLE_GPUS]
            where = f" in {job.runs / job.model.name}" if job.model else ""
            say(f"Starting {job.title} on {f'GPU {gpu}' if gpu else 'the CPU'}{where}")
            return run_job(job, device)
        finally:
            free.put(device)

    pool = ThreadPoolExecutor(free.qsize())
    try:
        return [job for wave in waves for job, ok in zip(wave, pool.map(run, wave), strict=True) if not ok]
    except BaseException:
        pool.shutdown(wait=False, cancel_futures=True)
        for step in multiprocessing.active_children():
            step.terminate()
        raise
    finally:
        pool.shutdown()
