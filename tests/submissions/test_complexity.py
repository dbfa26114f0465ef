"""Parameters and MACs."""

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from desed_plugins.builtin.config import Config
from desed_plugins.builtin.crnn import CRNN
from desed_plugins.inference.answers import Answers
from desed_plugins.inference.complexity import n_macs, n_parameters
from desed_plugins.inference.model import load_model
from desed_plugins.settings import read_yaml
from tests.support.hosts import FDY_HEAD, HEAD, clone


def model_of(config, student, folder, **answers):
    weights = {f"sed_student.{key}": it for key, it in student.state_dict().items()}
    torch.save({"state_dict": weights, "hyper_parameters": config}, folder / "model.ckpt")
    return load_model(folder / "model.ckpt", Answers(scaling="-1,1", **answers))


def embedded(folder, **net):
    config = Config.parse({"data": {}, "net": net}, "config")
    return model_of(config.model_dump(mode="json"), CRNN(config.net), folder)


def test_the_2023_baseline_has_its_published_figures(tmp_path):
    model = embedded(tmp_path)
    assert (f"{n_macs(model) / 1e6:.3f}", n_parameters(model)) == ("930.902", 1_112_420)
    assert not any("total_ops" in key for key in model.host.student.state_dict())


def test_a_dynamic_convolution_counts_once_for_each_basis_kernel(tmp_path):
    plain, dynamic = (n_macs(embedded(tmp_path, DY_layers=[0] * 6 + [last])) for last in (0, 1))
    one_kernel = 128 * 128 * 9 * 156 * 2
    attention = 2 * (128 * 32 * 3 + 4 * 32 + 32 * 4)
    assert dynamic - plain == 3 * one_kernel + attention


@pytest.mark.host
def test_the_hosts_own_networks_count_alike(tmp_path):
    desed, fdy = clone("DESED_task", HEAD, tmp_path / "desed"), clone("FDY-SED", FDY_HEAD, tmp_path / "fdy")
    stock = embedded(tmp_path)
    config = read_yaml(desed / "recipes/dcase2023_task4_baseline/confs/default.yaml")
    theirs = model_of(config, stock.host.student, tmp_path, network=str(desed / "desed_task/nnet/CRNN.py"))
    assert type(theirs.host.student) is not CRNN
    assert f"{n_macs(theirs) / 1e6:.3f}" == "930.902"

    ours = embedded(tmp_path, backbone="fdy_crnn")
    torch.save(ours.host.student.state_dict(), tmp_path / "fdy.pt")
    answers = Answers(
        config=fdy / "configs/config.yaml", scale_with="none", network=str(fdy / "utils/model.py")
    )
    theirs = load_model(tmp_path / "fdy.pt", answers)
    with FlopCounterMode(display=False) as counter:
        theirs.host.student(torch.zeros(1, 128, 626))
    assert n_macs(theirs) == n_macs(ours) == pytest.approx(counter.get_total_flops() / 2, rel=0.01)
