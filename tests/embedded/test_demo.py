"""The demo, from a built wheel, outside the checkout."""

import zipfile

import pytest
from matplotlib.image import imread

from tests.support.runs import REPOSITORY, cli, python, record_in

FROM_THE_WHEEL = """
import runpy
import desed_plugins
assert "site" in desed_plugins.__file__.split("/"), desed_plugins.__file__
runpy.run_module("desed_plugins", run_name="__main__")
"""


def test_both_models_of_the_demo_really_learn(tmp_path):
    pytest.importorskip("hatchling")
    python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=REPOSITORY)
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")

    done = python(
        "-c", FROM_THE_WHEEL, "demo", cwd=tmp_path, env={"PYTHONPATH": str(tmp_path / "site")}, timeout=900
    )

    for run in ("baseline", "rct_bds"):
        record = record_in(tmp_path / "demo" / run / "version_0")
        assert all(record["activity"].values())
        for score in record["scores"]:
            assert score["psds1"] > 0.15
            assert score["psds2"] > 0.5
            assert f"{score['psds1']:.3f}" in done.stdout
    assert imread(tmp_path / "demo/plugins.png").std() > 0.1


def test_the_demo_overwrites_nothing(tmp_path):
    (tmp_path / "mine.txt").touch()
    assert "not an empty folder" in cli("demo", "--out", tmp_path, cwd=tmp_path, expect=2).stderr


def test_help_imports_no_torch(tmp_path):
    check = "import sys, desed_plugins.cli.main; sys.exit('torch' in sys.modules)"
    assert python("-c", check, cwd=tmp_path).returncode == 0
