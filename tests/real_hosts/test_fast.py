"""`fast` on the hosts' own networks and scripts."""

import runpy
from copy import deepcopy
from importlib import import_module

import pytest
import torch

from desed_plugins.settings import read_yaml
from tests.fast.twins import assert_alike, assert_as_exact_in_float32, sped_up, unsettled
from tests.real_hosts.test_stand_ins import importable
from tests.support.hosts import BDS_PAPER, FDY_HEAD, HEAD, RCT_PAPER, clone, tiny_host
from tests.support.runs import record_in

pytestmark = [pytest.mark.host, pytest.mark.filterwarnings("ignore")]
NARROW = {"n_filt": [4] * 7, "n_RNN_cell": 4}


@pytest.fixture
def features():
    torch.manual_seed(0)
    return torch.rand(2, 128, 42)


def fdy_crnn(folder, **changes):
    settings = read_yaml(folder / "configs/config.yaml")["CRNN"] | {"conv_dropout": 0} | changes
    return unsettled(runpy.run_path(folder / "utils/model.py")["CRNN"](**settings))


@pytest.mark.parametrize(("commit", "activation"), [(HEAD, "glu"), (BDS_PAPER, "cg"), (RCT_PAPER, "glu")])
def test_desed_tasks_crnn(commit, activation, script_of, features):
    recipe = script_of(commit, 2021).parent
    settings = read_yaml(next(recipe.glob("confs/*.yaml")))["net"] | {"activation": activation}
    with importable(recipe.parents[1]):
        still = {"dropout": 0, "specaugm_t_p": 0, "specaugm_f_p": 0}
        network = unsettled(import_module("desed_task.nnet.CRNN").CRNN(**settings | still))
        assert_as_exact_in_float32(network, features)
        assert assert_alike(network, features) == []


def test_fdy_seds_crnn(features, tmp_path):
    network = fdy_crnn(clone("FDY-SED", FDY_HEAD, tmp_path))
    assert_as_exact_in_float32(network, features)
    assert assert_alike(network, features) == []


@pytest.mark.parametrize(
    ("old", "new", "changes", "left"),
    [
        ("res = x * sig", "res = x * sig  # A comment is no edit.", {}, None),
        ("res = x * sig", "res = x + sig", {}, "cg"),
        ("self.sigmoid = nn.Sigmoid()", "self.sigmoid = nn.Tanh()", {}, "cg"),
        ("torch.sum(output * softmax_attention", "torch.mean(output * softmax_attention", {}, "conv"),
        ("F.softmax(x / self.temperature, 1)", "torch.sigmoid(x)", {}, None),
        ("", "", {"pool_dim": "freq"}, "conv"),
    ],
)
def test_an_edit_survives_and_is_named(old, new, changes, left, features, tmp_path):
    source = clone("FDY-SED", FDY_HEAD, tmp_path) / "utils/model.py"
    assert old in source.read_text()
    source.write_text(source.read_text().replace(old, new))
    numbers = {None: [], "cg": range(7), "conv": range(1, 7)}[left]
    named = assert_alike(fdy_crnn(tmp_path, **NARROW, **changes), features)
    assert named == [f"student.cnn.cnn.{left}{number}" for number in numbers]


@pytest.mark.parametrize("options", [{"power": 1}, {"power": 2}, {"power": 1, "win_length": 400}])
def test_torchaudios_mel(options):
    plain = pytest.importorskip("torchaudio").transforms.MelSpectrogram(
        16000, 2048, hop_length=256, **options
    )
    mel, audio = deepcopy(plain), torch.randn(3, 20000)
    with sped_up(torch.nn.Identity(), mel=mel):
        assert all("forward" in vars(part) for part in mel.children())
        torch.testing.assert_close(mel(audio), plain(audio), rtol=1e-5, atol=0)


@pytest.mark.parametrize("name", ["2023", "FDY-SED"])
def test_a_script_takes_the_same_step_and_gives_the_same_scores(name, tiny, tmp_path):
    host = tiny_host(name, tiny, tmp_path)
    host.without_dropout()
    host.change(training={"n_epochs": 1})
    plain, fast = (host.run("--plugins", plugins).steps[0] for plugins in ("rct", "rct,fast"))
    for key in ("inputs", "gradients"):
        torch.testing.assert_close(fast[key], plain[key], atol=1e-5, rtol=1e-4)
    trained = record_in(host.results(1))
    assert (trained["activity"]["fast"], trained["left_alone"]) == (4, [])

    for number, plugins in enumerate(["fast", "none"]):
        host.run("--plugins", plugins, "--test_from_checkpoint", host.results(number) / "last.ckpt")
        tested = record_in(tmp_path / f"exp/test_{number}" if host.is_loop else host.results(2 + number))
        assert tested["scores"] == record_in(host.results(number))["scores"]
        assert ("fast" in tested["plugins"]) == (plugins == "fast")
