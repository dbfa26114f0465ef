"""Jobs on a SLURM cluster, through submitit."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import submitit

from desed_plugins.errors import UserError
from desed_plugins.experiments.recipes.jobs import Device, run_job
from desed_plugins.experiments.recipes.plan import Job

LOGS = "slurm"
DEFAULTS = {"gpus_per_node": 1, "cpus_per_task": 8, "time": 24 * 60, "job_name": "desed-plugins"}
MAX_TIMEOUTS = 20
# SLURM's default MaxArraySize is 1001.
MAX_ARRAY = 1000


class Task(submitit.helpers.Checkpointable):
    """At its time limit, or when pre-empted, it is queued again as it is. It then resumes."""

    def __call__(self, job: Job) -> None:
        if not run_job(job, Device()):
            raise RuntimeError(f"{job.title} failed.")


class Cluster:
    def __init__(self, runs: Path, parameters: Mapping[str, Any]) -> None:
        """`parameters` are submitit's names for sbatch's options."""
        if not (shutil.which("sbatch") and shutil.which("srun")):
            raise UserError("--slurm needs SLURM's sbatch and srun, which this machine lacks.")
        self._executor = submitit.SlurmExecutor(runs / LOGS, max_num_timeout=MAX_TIMEOUTS)
        given = {key.replace("-", "_"): value for key, value in parameters.items()}
        if not isinstance(given.get("time", 0), int):
            raise UserError(f"--sbatch time={given['time']}: give the limit in minutes.")
        asks_for_gpus = given.keys() & {"gres", "gpus_per_task", "num_gpus"}
        defaults = {key: it for key, it in DEFAULTS.items() if key != "gpus_per_node" or not asks_for_gpus}
        try:
            self._executor.update_parameters(**defaults | given)
        except ValueError as error:
            raise UserError(f"--sbatch: {error}") from None

    def submit(self, waves: Sequence[Sequence[Job]]) -> list[str]:
        """Each wave waits for those before it, however they end. Returns the numbers of the arrays."""
        arrays: list[str] = []
        for wave in waves:
            if arrays:
                self._executor.update_parameters(dependency=f"afterany:{':'.join(arrays)}")
            for start in range(0, len(wave), MAX_ARRAY):
                try:
                    first, *_ = self._executor.map_array(Task(), wave[start : start + MAX_ARRAY])
                except submitit.core.utils.FailedJobError as error:
                    raise UserError(f"sbatch refused the jobs: {error}") from None
                arrays.append(first.job_id.partition("_")[0])
        return arrays
