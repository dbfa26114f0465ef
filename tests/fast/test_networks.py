"""Whole networks with and without `fast`."""

from copy import deepcopy
from unittest import mock

import pytest
import torch
from torch import nn

from desed_plugins.builtin.crnn import CRNN
from desed_plugins.builtin.network import Network
from desed_plugins.core.batch import Batch
from desed_plugins.core.pipeline import Pipeline
from desed_plugins.core.registry import WARPS
from desed_plugins.hosts.desed_task.host import LightningHost
from desed_plugins.hosts.desed_task.step import plugged_in
from desed_plugins.hosts.fast import stack
from desed_plugins.ops import precision
from desed_plugins.ops.fused import convolution
from desed_plugins.ops.gate import Gate
from tests.embedded.test_step import first_batch, module_of
from tests.fast.twins import assert_alike, assert_as_exact_in_float32, error, results, sped_up, unsettled
from tests.support.runs import EAGER_BDS, merged

STILL = {"dropout": 0, "specaugm_t_p": 0, "specaugm_f_p": 0}
SMALL = {"nb_filters": (4, 32, 8), "pooling": ((2, 2), (2, 3), (1, 2)), "n_RNN_cell": 6}
BACKBONES = ["crnn", "fdy_crnn"]


@pytest.fixture(autouse=True)
def features(monkeypatch):
    monkeypatch.setattr(convolution, "MIN_ELEMENTS", 0)
    torch.manual_seed(0)
    return torch.rand(3, 13, 23)


def small(**settings):
    return unsettled(CRNN(Network(**SMALL | STILL | settings)))


def stacked(*layers):
    return unsettled(nn.Sequential(nn.Sequential(nn.Conv2d(2, 4, 3, padding=1), *layers)))


@pytest.mark.parametrize("backbone", BACKBONES)
@pytest.mark.parametrize("activation", ["glu", "cg", "relu", "leakyrelu"])
def test_outputs_gradients_and_statistics_are_the_same(backbone, activation, features):
    assert assert_alike(small(backbone=backbone, activation=activation), features) == []


def test_float32_is_exact_to_rounding_at_the_papers_widths():
    assert_as_exact_in_float32(unsettled(CRNN(Network(**STILL))), torch.rand(2, 128, 50))


def test_no_layer_of_a_known_block_is_called(features):
    network = small()
    refusing = [mock.patch.object(it, "forward", None) for it in (nn.Conv2d, nn.BatchNorm2d, nn.GRU, Gate)]
    with sped_up(network), refusing[0], refusing[1], refusing[2], refusing[3]:
        assert network(features)[0].shape == (3, 10, 5)


@pytest.mark.parametrize(
    "layers",
    [
        [],
        [nn.ReLU(), nn.BatchNorm2d(4, momentum=None), nn.AvgPool2d(3), nn.AvgPool2d([1, 2])],
        [nn.Conv2d(4, 6, (5, 2), stride=2, groups=2, bias=False), nn.BatchNorm2d(6)],
        [nn.Conv2d(4, 1, 1), nn.Conv2d(1, 3, 3, padding="same", dilation=2), nn.Dropout(0)],
    ],
)
def test_blocks_may_lack_parts_or_have_other_shapes(layers):
    assert assert_alike(stacked(*layers), torch.randn(2, 2, 9, 8)) == []


class Doubled(nn.Conv2d):
    def forward(self, x):
        return 2 * super().forward(x)


class Viewing(nn.Module):
    def forward(self, x):
        return x.view(len(x), -1).view(x.shape)


def changed(layer, change):
    change(layer)
    return layer


@pytest.mark.parametrize(
    "layer",
    [
        Doubled(4, 4, 1),
        Viewing(),
        nn.GroupNorm(1, 4),
        nn.BatchNorm2d(4, affine=False),
        nn.Conv2d(4, 4, 3, padding=1, padding_mode="reflect"),
        nn.AvgPool2d(2, ceil_mode=True),
        nn.AvgPool2d(2, stride=1),
        nn.Dropout(1),
        changed(nn.ReLU(), lambda it: setattr(it, "forward", torch.tanh)),
        changed(nn.ReLU(), lambda it: it.register_forward_hook(lambda _, __, output: output + 1)),
        changed(Gate(4, False), lambda it: setattr(it, "linear", nn.Sequential(it.linear, nn.Tanh()))),
    ],
    ids=lambda layer: type(layer).__name__,
)
def test_a_changed_layer_runs_as_it_is_and_is_named(layer):
    network = stacked(nn.BatchNorm2d(4), layer, nn.AvgPool2d(2))
    assert assert_alike(network, torch.randn(2, 2, 9, 8)) == ["student.0.2"]


def test_a_changed_stack_or_gru_is_left_alone_and_named(features, capsys):
    network = small()
    for part in (network.cnn.cnn, network.rnn["rnn"]):
        part.__class__ = type("Mine", (type(part),), {})
    assert assert_alike(network, features) == ["student.cnn.cnn", "student.rnn.rnn"]
    assert "student.cnn.cnn, student.rnn.rnn" in capsys.readouterr().err


def test_hooks_fire_even_if_they_come_later(features):
    network, called = small(), []
    network.cnn.cnn.register_forward_hook(lambda *_: called.append("stack"))
    with sped_up(network):
        network.cnn.cnn.glu1.linear.register_forward_hook(lambda *_: called.append("layer"))
        network.rnn["rnn"].register_forward_hook(lambda *_: called.append("gru"))
        network(features)
    assert called == ["layer", "stack", "gru"]


def test_parameters_keep_their_identity_order_and_keys_and_all_is_undone():
    def described():
        return [(name, id(it)) for name, it in network.state_dict(keep_vars=True).items()]

    network = small(backbone="fdy_crnn")
    before, parts = described(), [(part, list(vars(part))) for part in network.modules()]
    with sped_up(network):
        assert described() == before
        assert isinstance(network.cnn.cnn, stack.FusedStack)
    assert described() == before
    assert [(part, list(vars(part))) for part in network.modules()] == parts


def test_a_copy_uses_its_own_weights(features):
    network, other = small(), small()
    with sped_up(network):
        copy = deepcopy(network)
    copy.load_state_dict(other.state_dict())
    torch.testing.assert_close(copy(features), other(features))


def test_frame_scores_leave_no_trace_and_follow_their_seed(features):
    network, batch = small(dropout=0.5), mock.Mock(Batch, features=features)
    network.dropout.p = 0
    expected = deepcopy(network).eval()(features)[0]
    with sped_up(network) as host:
        before = deepcopy([network.state_dict(), torch.get_rng_state()])
        still, *dropped = (host.frame_scores(batch, slice(None), seed) for seed in (None, 1, 1, 2))
    torch.testing.assert_close([network.state_dict(), torch.get_rng_state()], before, rtol=0, atol=0)
    torch.testing.assert_close(still, expected)
    assert [torch.equal(dropped[0], it) for it in (*dropped[1:], still)] == [True, False, False]


def test_the_backward_pass_keeps_under_half_of_the_memory():
    def kept_bytes():
        storages = {}

        def pack(tensor):
            if not isinstance(tensor, nn.Parameter):
                storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()

        with torch.autograd.graph.saved_tensors_hooks(pack, lambda _: None):
            network.cnn(torch.rand(2, 1, 200, 128))
        return sum(it.nbytes() for it in storages.values())

    network = CRNN(Network())
    plain = kept_bytes()
    with sped_up(network):
        assert kept_bytes() < plain / 2


def test_distributed_training_gets_every_gradient(features, tmp_path):
    network = small(backbone="fdy_crnn")
    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/group", rank=0, world_size=1)
    try:
        with sped_up(network):
            distributed = nn.parallel.DistributedDataParallel(network)
            # The second pass raises if the first left a parameter out.
            for _ in range(2):
                sum(it.sum() for it in distributed(features)).backward()
    finally:
        torch.distributed.destroy_process_group()
    assert all(it.grad is not None for it in network.parameters())


@pytest.mark.parametrize("backbone", BACKBONES)
@pytest.mark.parametrize("way", ["emulated", "instructions", "gpu"])
def test_bf16_rounds_but_stays_close(backbone, way, features, monkeypatch):
    monkeypatch.setattr(precision, "cpu_has_bf16", lambda: way == "instructions")
    if way == "gpu":
        monkeypatch.setattr(stack, "_fused", stack._layer_by_layer)
    network = small(backbone=backbone)
    for part in network.modules():
        if isinstance(part, nn.BatchNorm1d):
            # Away from the attention's ReLU's kink, where any rounding changes the gradient by much.
            nn.init.constant_(part.bias, 3)
    exact = results(deepcopy(network), features)
    with sped_up(network, "fast.bf16=true"):
        ours = results(network, features)
    assert {it.dtype for it in (*ours["outputs"], *ours["gradients"].values())} == {torch.float32}
    assert 1e-5 < error(ours["outputs"], exact["outputs"]) < 1e-2
    assert error(ours["gradients"].values(), exact["gradients"].values()) < 5e-2


@pytest.mark.parametrize("backbone", BACKBONES)
def test_the_gpus_path_gives_the_same_on_a_cpu(backbone, features, monkeypatch):
    monkeypatch.setattr(stack, "_fused", stack._layer_by_layer)
    assert assert_alike(small(backbone=backbone), features) == []


def test_the_compiled_path_gives_the_same(monkeypatch):
    """Traced as for a GPU, but run without generating code, which needs a compiler."""
    compiled = mock.Mock(wraps=torch.compile(stack._through, backend="aot_eager", fullgraph=True))
    monkeypatch.setattr(stack, "_compiled", lambda: compiled)
    network = stacked(nn.BatchNorm2d(4), Gate(4, False), nn.AvgPool2d(2))
    assert assert_alike(network, torch.randn(2, 2, 9, 8), "fast.compile=true") == []
    assert compiled.call_count == 2


@pytest.mark.filterwarnings("ignore:You are trying to `self.log")
@pytest.mark.parametrize("plugins", ["rct,bi_bds,fast", "bds,fdy,fast"])
def test_a_step_never_reads_a_value_from_its_device(plugins, tiny):
    """A tensor on the meta device has no values, so whatever would wait for a GPU raises."""
    module = module_of(merged(tiny, {"training": {"mixup": None}}))
    warps = [f"random_warp.methods={','.join(WARPS.names())}", "random_warp.max_chained=5"] * (
        "rct" in plugins
    )
    host = LightningHost(module, n_epochs=1)
    with host.patches, plugged_in(host, Pipeline.of(plugins, *EAGER_BDS, *warps)):
        # The first step is rehearsed, which reads values.
        module.training_step(first_batch(module), 0)
        module.training_step(first_batch(module.to("meta")), 1).backward()
    assert all(it.grad.is_meta for it in module.sed_student.parameters())
