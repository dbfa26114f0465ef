"""Each quicker operation against torch's own."""

import pytest
import torch
from torch import nn
from torch.nn.functional import conv2d

from desed_plugins.ops import chunks
from desed_plugins.ops.dynamic_convolution import convolve_by_band
from desed_plugins.ops.fused.block import Activation, finish_block
from desed_plugins.ops.fused.masks import draw_bits, unpacked
from desed_plugins.ops.fused.normalisation import scale_and_shift
from desed_plugins.ops.fused.recurrence import bidirectional_gru
from desed_plugins.ops.fused.winograd import convolve_by_tiles
from desed_plugins.ops.spectra import magnitudes, mel_bands


@pytest.fixture(params=[1, 2**18], ids=["clip by clip", "at once"], autouse=True)
def chunking(request, monkeypatch):
    monkeypatch.setattr(chunks, "ELEMENTS_PER_THREAD", request.param)
    torch.manual_seed(0)


def tensors(*shapes):
    return [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]


def assert_same(ours, theirs, inputs):
    weights = torch.randn_like(theirs)
    both = ([it, *torch.autograd.grad(it, inputs, weights)] for it in (ours, theirs))
    torch.testing.assert_close(*both, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("size", [(8, 4), (13, 2), (5, 7), (1, 3), (3, 1)])
def test_tiles_give_a_convolution(size):
    x, kernels = tensors((3, *size, 5), (6, 5, 3, 3))
    theirs = conv2d(x.movedim(-1, 1), kernels, padding=1).movedim(1, -1)
    assert_same(convolve_by_tiles(x, kernels), theirs, (x, kernels))


@pytest.mark.parametrize(("size", "n_frames", "n_bands"), [(3, 7, 4), (3, 4, 1), (5, 2, 3), (1, 3, 2)])
def test_mixing_the_kernels_equals_mixing_their_outputs(size, n_frames, n_bands):
    x, kernels, shares = inputs = tensors((3, 2, n_frames, n_bands), (4, 5, 2, size, size), (3, 4, n_bands))
    each = torch.stack([conv2d(x, kernel, padding="same") for kernel in kernels], dim=1)
    assert_same(convolve_by_band(*inputs), (each * shares[:, :, None, None]).sum(dim=1), inputs)


@pytest.mark.parametrize(("n_layers", "n_frames"), [(1, 1), (3, 6)])
def test_the_gru_is_torchs(n_layers, n_frames):
    gru, (x,) = (
        nn.GRU(3, 4, n_layers, batch_first=True, bidirectional=True).double(),
        tensors((2, n_frames, 3)),
    )
    for part in range(2):
        assert_same(bidirectional_gru(gru, x)[part], gru(x)[part], (x, *gru.parameters()))


def test_the_gru_drops_out_between_its_layers_as_torchs_does():
    gru, x = nn.GRU(3, 4, 3, batch_first=True, bidirectional=True, dropout=0.5), torch.randn(2, 6, 3)
    for training in (True, False):
        torch.manual_seed(1)
        theirs = gru.train(training)(x)
        torch.manual_seed(1)
        torch.testing.assert_close(bidirectional_gru(gru, x), theirs)


@pytest.mark.parametrize("probability", [0.5, 0.7, 0.25, 0.999, 0.01])
def test_mask_bits_are_independent_and_have_their_probability(probability):
    shape = torch.Size((4, 100_003))
    masks = torch.cat([unpacked(draw_bits(*shape, probability), shape) for _ in range(2)]).double()
    deviation = (probability * (1 - probability) / masks.numel()) ** 0.5
    assert abs(masks.mean() - probability) < 4 * deviation
    # Between clips, between passes, and between neighbours in a byte, a word and beyond.
    rows = torch.cat([masks, *(masks[:1].roll(lag) for lag in (1, 8, 64))])
    assert (rows.corrcoef() - torch.eye(len(rows))).abs().max() < 5 / shape[1] ** 0.5


def test_masks_follow_torchs_seed():
    def drawn(seed):
        torch.manual_seed(seed)
        return draw_bits(2, 500, 0.3)

    assert [torch.equal(drawn(1), drawn(seed)) for seed in (1, 2)] == [True, False]


def test_dropout_scales_what_it_keeps():
    kept = finish_block(torch.ones(2, 100, 50, 4), torch.ones(4), torch.zeros(4), Activation(), 0.2, (1, 1))
    assert kept.unique().tolist() == [0, 1.25]
    assert kept.mean().item() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("kind", ["glu", "cg", "relu"])
def test_the_backward_pass_has_the_forward_passs_mask(kind):
    def block(x, scale, shift, *gate):
        torch.manual_seed(0)
        return finish_block(x, scale, shift, Activation(kind, 0.2, *gate), 0.3, (2, 2))

    shapes = [(2, 5, 3, 3), 3, 3] + [(3, 3), 3] * (kind != "relu")
    assert torch.autograd.gradcheck(block, tensors(*shapes))


def test_statistics_keep_their_digits_far_from_zero():
    x, norm = 1000 + torch.randn(3, 500, 100, 2), nn.BatchNorm2d(2, momentum=1)
    scale_and_shift(x, None, norm)
    exact = torch.var_mean(x.double(), dim=(0, 1, 2))
    torch.testing.assert_close(
        (norm.running_var, norm.running_mean), exact, check_dtype=False, rtol=1e-6, atol=0
    )


@pytest.mark.parametrize("n_window", [64, 51])
def test_the_spectra_are_torchs(n_window):
    audio, window = torch.randn(3, 1000), torch.hamming_window(n_window)
    spectrum = torch.stft(audio, n_window, 20, window=window, return_complex=True).abs()
    torch.testing.assert_close(magnitudes(audio, window, 20), spectrum)
    filters = torch.rand(spectrum.shape[1], 50).triu(-3).tril(2)
    torch.testing.assert_close(mel_bands(spectrum, filters), filters.T @ spectrum)
