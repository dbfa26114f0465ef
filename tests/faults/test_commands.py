"""Every command, twice: it overwrites nothing, and `watched` sees to it that it uses no network."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

import pytest
import typer
from pytorch_lightning.loggers import CSVLogger

from desed_plugins.cli.main import app
from desed_plugins.experiments.data_sets import esc10
from desed_plugins.experiments.recipes import jobs
from desed_plugins.hosts.desed_task.trainer_repairs import runs_kept_apart
from desed_plugins.hosts.fixes import Ledger
from desed_plugins.settings import write_yaml
from tests.data.material import contents, noise, tone, write, write_soundbank
from tests.faults.injected import small_demo
from tests.recipes.support import TINY, store
from tests.support.forked import watched
from tests.support.hosts import DESED_SCRIPTS, tiny_host
from tests.support.runs import merged, record_in, saved, train_embedded

EXEMPT = {"data download"}
SCENES = "--strong 2 --weak 2 --unlabeled 2 --validation 2 --test 2 --duration 2 --jobs 1"
LABELS = "--ground-truth {test_tsv} --durations {test_dur}"
# Each one's arguments, and its exit code the second time.
COMMANDS = {
    "run": ("{script} --conf_file {loop_config} --log_dir {here}/exp", 0),
    "doctor": ("{script} --conf_file {loop_config}", 0),
    "train": ("{config}", 0),
    "demo": ("--epochs 1 --out demo", 2),
    "plugins": ("", 0),
    "score": (f"{{scores}} {LABELS} --plot roc.png --save-scores scores", 2),
    "predict": ("{run} {test_folder} --out labelled --audacity --timeline", 2),
    "preview": ("{config} --plugins hard_mixup --clips 1 --checkpoint {run}", 0),
    "submit init": ("{run} --year 2023", 2),
    "submit build": ("{entry} --draft", 2),
    "submit check": ("{run} --year 2023", 1),
    "data check": ("{config}", 0),
    "data synth": (f"{{bank}} {SCENES}", 2),
    "data mismatch": ("{bank} {outdoors} --clips 4 --jobs 1", 2),
    "data esc10": ("{esc10}", 2),
    "recipe list": ("", 0),
    "recipe show": ("rct", 0),
    "recipe run": (f"bds --data {{config}} --settings {TINY} --seeds 1 --out more", 0),
    "recipe report": ("runs", 0),
    "check": ("runs --recipe rct", 0),
}


def commands_of(group, prefix=""):
    for name, command in group.commands.items():
        yield from commands_of(command, f"{name} ") if hasattr(command, "commands") else [prefix + name]


def test_the_table_has_every_command():
    assert set(commands_of(typer.main.get_command(app))) <= COMMANDS.keys() | EXEMPT


@pytest.fixture
def server():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        yield listening.getsockname()


@pytest.fixture
def talkative_codecarbon(server, tmp_path):
    """A config in the home folder, since a script runs in its own."""
    address = "http://{}:{}".format(*server)
    settings = [f"{key} = {address}" for key in ("api_endpoint", "emissions_endpoint", "prometheus_url")]
    settings += ["output_methods = api,prometheus", "save_to_api = true", "api_call_interval = 1"]
    (tmp_path / ".codecarbon.config").write_text("\n".join(["[codecarbon]", *settings]))
    return partial(set_home, tmp_path)


def set_home(folder):
    os.environ["HOME"] = str(folder)


@pytest.fixture(scope="module")
def inputs(_tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    config = merged(_tiny, {"training": {"n_epochs": 1}})
    loop = tiny_host("small loop", config, folder / "loop")
    train_embedded(config, folder, "temperature")
    for label in (*esc10.EVENTS, *esc10.SYNTHETIC, *esc10.REAL, *esc10.UNSEEN):
        for fold in "1234":
            write(folder / f"esc10/{label}/{fold}-{label}-A.wav", noise(label + fold))
    entry = {
        "year": 2023,
        "label": "A_B",
        "audio": config["data"]["eval_folder"],
        "systems": [{"runs": ["version_0"]}],
    }
    write_yaml(entry, folder / "entry.yaml")
    return config["data"] | {
        "run": folder / "version_0",
        "entry": folder / "entry.yaml",
        "config": saved(config, folder),
        "script": loop.script,
        "loop_config": saved(loop.config, loop.folder),
        "scores": folder / "version_0/scores/student/test_raw",
        "bank": write_soundbank(folder / "bank"),
        "outdoors": write(folder / "outdoors/street.wav", tone(300, 12)).parent,
        "esc10": folder / "esc10",
    }


def shrink():
    small_demo()
    for parts in (esc10.SPLITS, esc10.TEST_SETS):
        parts.update({name: replace(part, n_clips=2) for name, part in parts.items()})
    # A step's own process would spend most of the time on imports. test_signals.py starts one.
    jobs._run_apart = lambda step, device: step.is_done or step.run()


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_stays_offline_and_keeps_what_it_wrote_before(name, inputs, talkative_codecarbon, tmp_path):
    if name in ("data synth", "data mismatch") and not find_spec("scaper"):
        pytest.skip("needs the extra synth")
    here = tmp_path / "here"
    store(here / "runs", "rct", [(0.8, 0.9)] * 3)
    arguments, second_exit = COMMANDS[name]
    words = [word.format(here=here, **inputs) for word in f"{name} {arguments}".split()]
    run = partial(watched, *words, cwd=here, prepare=[shrink, talkative_codecarbon])

    given = contents(here)
    run(expect=int(name == "submit check"))
    if (written := contents(here)) != given:
        run(expect=second_exit)
        assert written.items() <= contents(here).items()


@pytest.mark.host
@pytest.mark.parametrize("name", ["FDY-SED", *DESED_SCRIPTS])
def test_so_does_each_stage_of_a_real_host(name, talkative_codecarbon, tiny, tmp_path):
    host = tiny_host(name, tiny, tmp_path)
    host.change(training={"n_epochs": 1})
    host.run(prepare=talkative_codecarbon)
    flags = {"resume_from_checkpoint": {"train", "test"}, "test_from_checkpoint": {"test"}}
    for flag, stages in (flags | ({} if host.is_loop else {"eval_from_checkpoint": {"evaluation"}})).items():
        earlier = contents(tmp_path)
        host.run(f"--{flag}", host.results() / "last.ckpt", prepare=talkative_codecarbon)
        assert [path for path, it in contents(tmp_path).items() if earlier.get(path, it) != it] == []
        (new,) = (
            it for it in tmp_path.rglob("desed_plugins.json") if it.relative_to(tmp_path) not in earlier
        )
        record = record_in(new.parent)
        assert record["energy_kwh"].keys() == record["energy_estimated"].keys() == stages
        assert min(record["energy_kwh"].values()) > 0


def connect_from_another_python(address):
    subprocess.run([sys.executable, "-c", f"import socket; socket.socket().connect({address})"], check=False)


def test_the_guard_notices_a_connection_even_of_a_child_process(server, tmp_path):
    with pytest.raises(AssertionError, match=r"socket\.connect"):
        watched("--help", cwd=tmp_path, prepare=partial(connect_from_another_python, server))


def test_runs_that_start_together_get_folders_of_their_own(tmp_path):
    with ExitStack() as stack:
        Ledger().apply(stack, [runs_kept_apart])
        assert [CSVLogger(tmp_path, "exp").version for _ in range(2)] == [0, 1]
