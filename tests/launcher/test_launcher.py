from pathlib import Path

import pytest

from desed_plugins.core.selection import PluginRequest
from desed_plugins.errors import UserError
from desed_plugins.hosts.checkout import imported_packages
from desed_plugins.hosts.launcher import run_script
from tests.support.runs import (
    EAGER_BDS_FLAGS,
    assert_rct_and_bds_acted,
    cli,
    merged,
    python,
    record_in,
    saved,
)

ENABLE = "import desed_plugins.enable\n"
OTHER_MODULE = """
import pytorch_lightning as pl
class Classifier(pl.LightningModule): ...
pl.Trainer().fit(Classifier())
"""


@pytest.fixture
def script(tiny, tmp_path):
    folder = tmp_path / "host"
    folder.mkdir()
    saved(tiny, folder)
    (folder / "train.py").write_text(Path(__file__).with_name("old_script.py").read_text())
    return folder / "train.py"


def test_an_old_script_trains_and_resumes_from_any_folder(script, tiny, tmp_path):
    flags = ["--plugins", "rct", "--log_dir", "out", "--plugins=bds", *EAGER_BDS_FLAGS]
    done = cli("run", "host/train.py", *flags, cwd=tmp_path)
    assert "validated epochs: [0, 1]" in done.stdout
    record = record_in(tmp_path / "out/version_0")
    assert_rct_and_bds_acted(record, n_steps=8, n_bds_steps=8)

    saved(merged(tiny, {"training": {"n_epochs": 3}}), tmp_path)
    (checkpoint,) = tmp_path.rglob("epoch*.ckpt")
    resumed = cli(
        "run", script, *flags, "--conf_file", "my.yaml", "--resume_from_checkpoint", checkpoint, cwd=tmp_path
    )
    assert "validated epochs: [2]" in resumed.stdout


@pytest.mark.parametrize("launcher", [[], ["-m", "desed_plugins", "run"]])
def test_one_import_gives_a_script_the_flags(launcher, script):
    script.write_text(ENABLE + script.read_text())
    done = python(*launcher, "train.py", "--plugins", "rct", "--set", "rct.d_max=2", cwd=script.parent)
    record = record_in(script.parent / "exp/old/version_0")
    assert (record["plugins"]["random_warp"]["d_max"], record["activity"]["random_warp"]) == (2, 8)
    assert done.stderr.count("Run record:") == 1


@pytest.mark.parametrize(
    ("flags", "message"), [(["--plugins", "rtc"], "Did you mean 'rct'"), (["--idle"], "no plugin ran")]
)
def test_with_the_import_errors_set_the_exit_code_too(flags, message, script):
    script.write_text(ENABLE + script.read_text())
    assert message in python("train.py", *flags, cwd=script.parent, expect=2).stderr


def test_a_script_without_lightning_is_refused_before_it_runs(tmp_path):
    (tmp_path / "loop.py").write_text("open('ran', 'w')")
    done = cli("run", "loop.py", "--plugins", "rct", cwd=tmp_path, expect=2)
    assert "No adapter understands loop.py. Looked for" in done.stderr
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("source", "flags", "message"),
    [
        (OTHER_MODULE, [], "No adapter understands Classifier. Looked for .* lacks training.batch_size"),
        (None, ["--idle"], "ended without training or testing"),
        (None, ["--conf_file", "absent.yaml"], "absent.yaml does not exist"),
        (None, ["--resume_from_checkpoint", "my.yaml"], "damaged"),
    ],
)
def test_plugins_are_never_skipped_silently(source, flags, message, script):
    if source:
        script.write_text(source)
    folder = Path.cwd()
    with pytest.raises(UserError, match=message):
        run_script(script, flags, PluginRequest(("rct",)))
    assert Path.cwd() == folder


def test_imports_are_followed_through_the_scripts_own_modules(tmp_path):
    (tmp_path / "local").mkdir()
    (tmp_path / "main.py").write_text("from local import task")
    (tmp_path / "local/task.py").write_text("from .base import Base")
    (tmp_path / "local/base.py").write_text("import main, pytorch_lightning.callbacks")
    assert "pytorch_lightning" in imported_packages(tmp_path / "main.py")


def test_plugins_lists_every_option_with_its_default(tmp_path, install_probes):
    install_probes()
    listing = cli("plugins", cwd=tmp_path).stdout
    for expected in (
        "threshold=0.4",
        "methods=time_shift,time_mask,pitch_shift",
        "copies",
        "bi_bds",
        "reverse",
    ):
        assert expected in listing
