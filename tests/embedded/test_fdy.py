"""Frequency-dynamic convolution: the backbone and the plugin."""

import numpy as np
import pytest
import torch
from torch.nn.functional import conv2d

from desed_plugins.builtin.crnn import CRNN
from desed_plugins.builtin.network import Network
from desed_plugins.errors import UserError
from desed_plugins.hosts.desed_task.host import LightningHost
from desed_plugins.ops.dynamic_convolution import convolve_by_band
from tests.embedded.test_step import module_of, streams
from tests.support.runs import checkpoint_in, merged, train_embedded
from tests.support.toy import pipeline_of


@pytest.mark.parametrize("seed", range(8))
def test_each_band_is_convolved_with_its_own_mix_of_the_kernels(seed):
    rng = np.random.default_rng(seed)
    n_clips, n_kernels, n_in, n_out, n_frames, n_bands = map(int, rng.integers(1, 6, 6))
    size = int(rng.choice([1, 3, 5]))
    shapes = [
        (n_clips, n_in, n_frames, n_bands),
        (n_kernels, n_out, n_in, size, size),
        (n_clips, n_kernels, n_bands),
    ]
    x, kernels, shares = (torch.from_numpy(rng.standard_normal(shape)) for shape in shapes)
    result = convolve_by_band(x, kernels, shares)
    for clip, band in np.ndindex(n_clips, n_bands):
        own = torch.tensordot(shares[clip, :, band], kernels, dims=1)
        torch.testing.assert_close(result[clip, ..., band], conv2d(x[clip], own, padding="same")[..., band])


def test_the_backbone_has_the_published_size():
    """FDY-SED's log gives 11.061 M."""
    assert (
        round(sum(weight.numel() for weight in CRNN(Network(backbone="fdy_crnn")).parameters()), -3)
        == 11_061_000
    )


def test_the_optimiser_and_the_teacher_follow_the_plugin(tiny):
    module = module_of(tiny)
    before = streams()
    pipeline_of("fdy", "fdy.n_basis_kernels=3").setup(LightningHost(module, 1))
    student, teacher = (list(network.parameters()) for network in (module.sed_student, module.sed_teacher))

    assert [len(weight) for weight in student if weight.ndim == 5] == [3, 3, 3]
    assert list(map(id, module.opt.param_groups[0]["params"])) == list(map(id, student))
    assert all(torch.equal(*pair) and pair[0] is not pair[1] for pair in zip(student, teacher, strict=True))
    assert not any(weight.requires_grad for weight in teacher)
    assert streams() == before


def test_the_plugins_checkpoint_resumes_and_is_the_backbones(tiny, tmp_path):
    train_embedded(tiny, tmp_path, "fdy")
    last, longer = tmp_path / "version_0/last.ckpt", merged(tiny, {"training": {"n_epochs": 3}})
    assert train_embedded(longer, tmp_path, "fdy", resume_from_checkpoint=last).record.activity == {
        "fdy": 12,
        "fast": 4,
    }
    with pytest.raises(UserError, match="fdy was on and is now off"):
        train_embedded(longer, tmp_path, resume_from_checkpoint=last)

    backbone = module_of(merged(tiny, {"net": {"backbone": "fdy_crnn"}}))
    backbone.load_state_dict(checkpoint_in(last.parent)["state_dict"])
    backbone.opt.load_state_dict(checkpoint_in(last.parent)["optimizer_states"][0])
    assert all(state["exp_avg"].shape == weight.shape for weight, state in backbone.opt.state.items())


@pytest.mark.parametrize("precision", [32, "bf16"])
def test_the_backbone_trains_and_leaves_the_plugin_nothing_to_do(precision, tiny, tmp_path, capsys):
    config = merged(tiny, {"net": {"backbone": "fdy_crnn"}, "training": {"precision": precision}})
    assert train_embedded(config, tmp_path, "fdy,rct").record.status == "finished"
    assert "fdy was on, but changed nothing" in capsys.readouterr().err


def test_a_layer_that_cannot_become_dynamic_is_named(tiny):
    module = module_of(tiny)
    with pytest.raises(UserError, match="there are 4 convolutions"):
        pipeline_of("fdy", "fdy.first_layer=4").setup(LightningHost(module, 1))
    module.sed_student.cnn.cnn.conv2.stride = (1, 2)
    with pytest.raises(UserError, match=r"unlike cnn\.cnn\.conv2"):
        pipeline_of("fdy").setup(LightningHost(module, 1))
