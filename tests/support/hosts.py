"""Every host behind one interface: a private copy of its code, a tiny config, and a way to run them."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from tests.support.forked import watched
from tests.support.pretrained import for_2024, with_embeddings
from tests.support.runs import NO_RANDOMNESS, REPOSITORY, merged, saved

HEAD, RCT_PAPER, BDS_PAPER, FDY_HEAD = "c6bcb45", "7011829", "ffb3d49", "190bd36"
WITHOUT_RESULTS = ("/*", "!/exps", "!/PSDS_Eval")
CODE_ONLY = ("*.py", "*.yaml", "!*sebb*")
LOOPS = ["small loop", pytest.param("FDY-SED", marks=pytest.mark.host)]
DESED_SCRIPTS = ["2021", "2022", "2023", "2022 pretrained", "2023 pretrained", "2024 pretrained"]
HOSTS = ["embedded", *LOOPS, *(pytest.param(name, marks=pytest.mark.host) for name in DESED_SCRIPTS)]


def git(folder, *arguments):
    return subprocess.run(
        ["git", "-C", folder, *arguments], capture_output=True, text=True, check=True
    ).stdout


def clone(host, commit, folder, source=None):
    """Of the user's checkout, which is only read. Large, published results are left out."""
    variable = f"{host.upper().replace('-', '_')}_DIR"
    source = Path(source or os.environ.get(variable) or REPOSITORY / "third_party" / host).resolve()
    if not (source / ".git").exists():
        pytest.skip(f"no {host} at {source}: set {variable}, or see third_party/README.md")
    folder.mkdir(exist_ok=True)
    try:
        git(folder, "clone", "--shared", "--no-checkout", source, ".")
        git(
            folder,
            "sparse-checkout",
            "set",
            "--no-cone",
            *(CODE_ONLY if host == "forks" else WITHOUT_RESULTS),
        )
        git(folder, "checkout", "--detach", commit)
    except subprocess.CalledProcessError as error:
        pytest.skip(f"{source} does not give the commit {commit}: {error.stderr}")
    return folder


@dataclass
class TinyHost:
    name: str
    folder: Path
    config: dict
    script: Path | None = None
    step_source: Path | None = None
    """The file that holds its training step."""

    @property
    def is_loop(self):
        return "CRNN" in self.config

    def run(self, *flags, **options):
        config = saved(self.config, self.folder)
        command = ["run", self.script, "--conf_file", config] if self.script else ["train", config]
        return watched(*command, "--log_dir", "exp", *flags, cwd=self.folder, **options)

    def doctor(self, *flags, **options):
        config = saved(self.config, self.folder)
        return watched("doctor", self.script, "--conf_file", config, *flags, cwd=self.folder, **options)

    def results(self, number=0):
        return self.folder / (f"exp_iter_{number}" if self.is_loop else f"exp/version_{number}")

    def change(self, **sections):
        self.config = merged(self.config, sections)

    def edit(self, old, new):
        source = self.step_source.read_text()
        assert old in source
        self.step_source.write_text(source.replace(old, new, 1))

    def without_dropout(self):
        """And without SpecAugment, which is inside the network."""
        self.change(**({"CRNN": {"conv_dropout": 0.0}} if self.is_loop else NO_RANDOMNESS))


def tiny_host(name, tiny, folder):
    if name == "embedded":
        return TinyHost(name, folder, tiny)
    if name == "small fork":
        (folder / "host").mkdir()
        script = Path(shutil.copy(Path(__file__).with_name("lightning_script.py"), folder / "host/team.py"))
        return TinyHost(name, folder, merged(tiny, {"training": {"batch_size": [2] * 4}}), script, script)
    if name in ("small loop", "FDY-SED"):
        script = folder / "host/main.py"
        if name == "FDY-SED":
            clone(name, FDY_HEAD, script.parent)
        else:
            (script.parent / "configs").mkdir(parents=True)
            (script.parent / "configs/config_server.yaml").write_text(
                yaml.safe_dump({"batch_size": [12, 12, 24]})
            )
            shutil.copy(Path(__file__).with_name("loop_script.py"), script)
        return TinyHost(name, folder, for_fdy_sed(tiny), script, script)
    year, _, pretrained = name.partition(" ")
    recipe = clone("DESED_task", HEAD, folder / "host") / f"recipes/dcase{year}_task4_baseline"
    if not pretrained:
        return TinyHost(name, folder, tiny, recipe / "train_sed.py", recipe / "local/sed_trainer.py")
    config = (for_2024 if year == "2024" else with_embeddings)(tiny, folder)
    return TinyHost(
        name, folder, config, recipe / "train_pretrained.py", recipe / "local/sed_trainer_pretrained.py"
    )


def for_fdy_sed(tiny):
    data, feats, n_classes = tiny["data"], tiny["feats"], len(tiny["classes"])
    real = ("weak_folder", "weak_tsv", "unlabeled_folder", "test_folder", "test_tsv", "test_dur")
    shared = ("seed", "weak_split", "n_epochs", "n_epochs_warmup", "n_test_thresholds")
    from_tiny = {
        "classes": tiny["classes"],
        "training": {key: tiny["training"][key] for key in shared} | {"median_window": [3] * n_classes},
        "feature": feats | {key: data[key] for key in ("audio_max_len", "net_subsample")},
        "CRNN": {"n_class": n_classes, "pooling": tiny["net"]["pooling"]},
        "dataset": {key: data[key] for key in real},
        "synth_dataset": {f"synth_train_{key}": data[f"synth_{key}"] for key in ("folder", "tsv")}
        | {f"synth_val_{key}": data[f"synth_val_{key}"] for key in ("folder", "tsv", "dur")},
    }
    return merged(yaml.safe_load(Path(__file__).with_name("tiny_fdy_sed.yaml").read_text()), from_tiny)
