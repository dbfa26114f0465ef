"""The real scripts, each at a tested commit, in a clone of the user's checkout of DESED_task."""

import os
import subprocess
from functools import cache
from pathlib import Path

import pytest
import torch

from tests.support.runs import REPOSITORY, python, saved

HEAD, RCT_PAPER, BDS_PAPER = "c6bcb45", "7011829", "ffb3d49"
RECIPES = [(HEAD, 2023), (HEAD, 2022), (HEAD, 2021), (BDS_PAPER, 2022), (BDS_PAPER, 2021), (RCT_PAPER, 2021)]


def git(folder, *arguments):
    return subprocess.run(
        ["git", "-C", folder, *arguments], capture_output=True, text=True, check=True
    ).stdout


@pytest.fixture(scope="session")
def script_of(tmp_path_factory):
    source = Path(os.environ.get("DESED_TASK_DIR") or REPOSITORY / "third_party" / "DESED_task").resolve()
    if not (source / "desed_task").is_dir():
        pytest.skip(f"no DESED_task at {source}: set DESED_TASK_DIR, or see third_party/README.md")

    @cache
    def clone(commit):
        folder = tmp_path_factory.mktemp(f"DESED_task-{commit}")
        try:
            git(folder, "clone", "--shared", "--no-checkout", source, ".")
            git(folder, "checkout", "--detach", commit)
        except subprocess.CalledProcessError as error:
            pytest.skip(f"{source} does not give the commit {commit}: {error.stderr}")
        return folder

    return lambda commit, year: clone(commit) / f"recipes/dcase{year}_task4_baseline/train_sed.py"


@pytest.fixture
def run_host(tmp_path):
    """Runs a script with `tmp_path/exp` as its log folder. Returns its steps and its output."""

    def run(script, config, *flags, mode="run", expect=0):
        trace = tmp_path / "trace.pt"
        flags = ["--conf_file", saved(config, tmp_path), "--log_dir", tmp_path / "exp", *flags]
        # The tests compare bits, which a GPU does not promise.
        env = (
            {}
            if "--gpus" in flags and flags[flags.index("--gpus") + 1] == "1"
            else {"CUDA_VISIBLE_DEVICES": ""}
        )
        done = python(
            "-m", "tests.support.tracing", trace, mode, script, *flags, cwd=REPOSITORY, env=env, expect=expect
        )
        return torch.load(trace, map_location="cpu", weights_only=False), done.stdout + done.stderr

    return run
