"""`predict` and `submit`, with the 2023 baseline's network."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
import torch

from benchmarks.clips import write_clips
from benchmarks.setting import Setting, clone_of, script_of_2023
from benchmarks.timing import command, python, show
from desed_plugins.builtin.config import Config
from desed_plugins.builtin.datasets import Datasets
from desed_plugins.builtin.mean_teacher import MeanTeacher
from desed_plugins.settings import read_yaml, write_yaml


def prediction(setting: Setting) -> None:
    """`predict` beside the 2023 script and a plain loop; long recordings; `submit`."""
    checkpoint, gpus = setting.scratch / "model.ckpt", int(setting.device == "cuda")
    config = read_yaml(script_of_2023().parent / "confs/default.yaml")
    _save_untrained(config, checkpoint)
    flags = ("--scaling", "-1,1", "--gpus", gpus)
    for n_clips in (10,) if setting.quick else (10, 700):
        folder = setting.scratch / str(n_clips)
        audio = write_clips(folder, {"test": n_clips})["test_folder"]
        data = config["data"] | {"eval_folder": audio, "eval_folder_44k": audio}
        write_yaml(
            config | {"data": data, "training": config["training"] | {"num_workers": 0}}, folder / "c.yaml"
        )
        contenders = {
            "predict": ("desed_plugins", "predict", checkpoint, audio, "--out", "ours", *flags),
            "a plain loop": (
                "benchmarks.plain_prediction",
                clone_of("DESED_task"),
                checkpoint,
                audio,
                "plain",
                setting.device,
            ),
            "the script, which runs the teacher too": (
                *(
                    "benchmarks.watched",
                    folder / "notes.json",
                    0,
                    "shims",
                    _own_copy(setting),
                    "--gpus",
                    gpus,
                ),
                *(
                    "--conf_file",
                    folder / "c.yaml",
                    "--log_dir",
                    folder / "exp",
                    "--eval_from_checkpoint",
                    checkpoint,
                ),
            ),
        }
        readings = {name: python("-m", *arguments, cwd=folder)[0] for name, arguments in contenders.items()}
        ours, plain = (
            pd.read_csv(max((folder / it / "scores").iterdir()), sep="\t") for it in ("ours", "plain")
        )
        np.testing.assert_allclose(ours.iloc[:, 2:], plain.iloc[:, :-2], atol=1e-3)
        show(f"{n_clips} clips of 10 s, with start-up", readings)

    for minutes in (1,) if setting.quick else (10, 120):
        recording = _recording(setting.scratch / f"{minutes}.flac", minutes)
        arguments = ("predict", checkpoint, recording, "--out", f"long-{minutes}", "--timeline", *flags)
        command(
            f"predict --timeline, {minutes} minutes of 44.1 kHz stereo FLAC", *arguments, cwd=setting.scratch
        )
    system = {"runs": [str(checkpoint)] * 3, "scaling": "-1,1"}
    write_yaml(
        {"year": 2023, "label": "A_B", "audio": audio, "systems": [system]}, setting.scratch / "entry.yaml"
    )
    arguments = ("submit", "build", "entry.yaml", "--draft", "--gpus", gpus)
    command(f"submit build, 3 runs of {n_clips} clips", *arguments, cwd=setting.scratch)


def _own_copy(setting: Setting) -> Path:
    """With shims alone, the script writes its evaluation into its own folder."""
    script, clone = script_of_2023(), clone_of("DESED_task")
    for part in (clone / "desed_task", script.parent):
        shutil.copytree(part, setting.scratch / "host" / part.relative_to(clone), dirs_exist_ok=True)
    return setting.scratch / "host" / script.relative_to(clone)


def _save_untrained(config: dict, path: Path) -> None:
    torch.manual_seed(0)
    module = MeanTeacher(Config.parse({"data": {}}, "config"), Datasets(None))
    weights = {"state_dict": module.state_dict(), "sed_student": module.sed_student.state_dict()}
    torch.save(weights | {"hyper_parameters": config, "epoch": 0}, path)


def _recording(path: Path, minutes: int) -> Path:
    minute = np.random.default_rng(0).integers(-3000, 3000, (60 * 44100, 2), np.int16)
    with soundfile.SoundFile(path, "w", 44100, 2) as file:
        for _ in range(minutes):
            file.write(minute)
    return path
