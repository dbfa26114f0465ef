"""Each command as a whole process. `data download` is left out: it takes as long as the network does."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.clips import CLASSES, like_desed, scores_for, write_clips, write_tables
from benchmarks.data import in_scapers_layout
from benchmarks.setting import Missing, Setting, script_of_2023
from benchmarks.timing import command
from desed_plugins.data.score_files import write_scores
from desed_plugins.experiments.recipes.papers import load_paper
from desed_plugins.experiments.recipes.results import SplitFacts, read_results
from desed_plugins.settings import write_yaml

Rows = Iterator[tuple[Any, ...]]
"""Each is a title and the command's arguments. It has run, in the scratch folder, before the next is made."""


def commands(setting: Setting) -> None:
    """Every command with its start-up, on small and large inputs."""
    for arguments in (["--help"], ["run", "--help"], ["data", "--help"]):
        command(f"{' '.join(arguments)}, median of 5", *arguments, cwd=setting.scratch, n_runs=5)
    for rows in (_describing, _scoring, _checking, _training, _recipes, _mixing):
        try:
            for row in rows(setting):
                command(*row, cwd=setting.scratch)
        except Missing as need:
            print(f"  Further rows need {need}.")


def _sizes(setting: Setting, small: int, large: int) -> list[int]:
    return [small] if setting.quick else [small, large]


def _describing(setting: Setting) -> Rows:
    yield "plugins", "plugins"
    yield "doctor", "doctor"


def _scoring(setting: Setting) -> Rows:
    for n_clips in _sizes(setting, 100, 5000):
        data = write_tables(folder := setting.scratch / f"score-{n_clips}", {"test": n_clips})
        write_scores(scores_for(pd.read_csv(data["test_tsv"], sep="\t")), folder / "scores")
        tables = ("--ground-truth", data["test_tsv"], "--durations", data["test_dur"])
        yield f"score, {n_clips} score files", "score", folder / "scores", *tables


def _checking(setting: Setting) -> Rows:
    for n_clips in _sizes(setting, 400, 4000):
        folder = setting.scratch / f"check-{n_clips}"
        data = {
            key: it for key, it in write_clips(folder, like_desed(n_clips)).items() if "strong" not in key
        }
        write_yaml({"classes": CLASSES, "data": data}, folder / "config.yaml")
        yield f"data check, {n_clips} clips", "data", "check", folder / "config.yaml"


def _training(setting: Setting) -> Rows:
    """The demo's network is small, where `fast` has least to gain."""
    yield "demo", "demo", "--out", "demo", *(("--epochs", 2) if setting.quick else ())
    config = Path("demo/config.yaml")
    yield "train, the demo's config", "train", config, "--gpus", 0
    yield "train --no-fast, the demo's config", "train", config, "--gpus", 0, "--no-fast"
    yield "preview, the demo's config", "preview", config, "--plugins", "rct,bds"
    yield "doctor, the 2023 script", "doctor", script_of_2023(), "--conf_file", config
    hosted = ("run", script_of_2023(), "--conf_file", config, "--log_dir", "hosted", "--gpus", 0)
    for plugins in ("fast", "none"):
        yield f"run --plugins {plugins}, the 2023 script, the same", *hosted, "--plugins", plugins


def _recipes(setting: Setting) -> Rows:
    """On the demo's data, which `_training` has made."""
    yield "recipe list", "recipe", "list"
    yield "recipe show", "recipe", "show", "rct"
    run = ("recipe", "run", "rct_baseline", "--data", "demo/config.yaml", "--settings", "esc10", "--seeds", 1)
    run += ("--set", "training.n_epochs=2")
    yield "recipe run, 2 epochs", *run
    yield "recipe run, when all is finished", *run

    (result,) = read_results(setting.scratch / "runs")
    for n_seeds in _sizes(setting, 3, 300):
        runs = setting.scratch / f"runs-{n_seeds}"
        for seed in range(n_seeds):
            for d_max in range(1, 10):
                changes = {"recipe": "rct_figure2", "variant": {"random_warp.d_max": d_max}, "seed": seed}
                result.model_copy(update=changes).save(runs)
            result.model_copy(update=_as_if_on_desed() | {"seed": seed}).save(runs)
        yield f"recipe report, {10 * n_seeds} results", "recipe", "report", runs
        yield f"check, {10 * n_seeds} results", "check", runs, "--recipe", "rct_baseline"


def _as_if_on_desed() -> dict[str, Any]:
    """So that `check` goes all the way."""
    desed = load_paper("rct").data
    tested = desed.test_sets["validation"]
    return {
        "classes": list(desed.classes),
        "training_data": {
            name: SplitFacts(clips=n, missing=0, labels="") for name, n in desed.training.items()
        },
        "test_data": SplitFacts(clips=tested.clips, missing=0, labels=tested.labels),
        "scores": {"psds1": 1.0, "psds2": 1.0},
    }


def _mixing(setting: Setting) -> Rows:
    soundbank = setting.soundbank_for_scaper()
    bank = in_scapers_layout(soundbank, setting.scratch / "bank", 16000)
    for n in _sizes(setting, 10, 200):
        splits = [
            word for it in ("strong", "weak", "unlabeled", "validation", "test") for word in (f"--{it}", n)
        ]
        yield (
            f"data synth, {5 * n} clips",
            "data",
            "synth",
            soundbank,
            "--out",
            f"synth-{n}",
            *splits,
        )
        parts = (bank / "foreground", bank / "background")
        yield (
            f"data mismatch, {5 * n} clips",
            "data",
            "mismatch",
            *parts,
            "--out",
            f"mismatch-{n}",
            "--clips",
            5 * n,
        )
