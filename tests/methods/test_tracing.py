"""Traces of tensor operations, against the functions that they were recorded from."""

import io

import pytest
import torch

from desed_plugins.errors import UserError
from desed_plugins.ops.tracing import Recorder, Trace

STEPS = [
    lambda x: x.abs().add(1).log10(),
    lambda x: (x - x.amin((1, 2), keepdim=True)) / (1 + x.std()),
    lambda x: torch.cat([x[:, :2] * 2, x[:, 2:]], dim=1),
    lambda x: x.transpose(1, 2).contiguous().transpose(1, 2),
    lambda x: x.clone().mul_(0.5).clamp(min=-1),
    lambda x: torch.nn.functional.pad(x, (1, 0))[..., :-1],
    lambda x: x @ torch.arange(36.0).view(6, 6).sin(),
]


def traced(function, example):
    with Recorder() as recorder:
        result = function(example)
    return recorder.trace([[example]], result)


@pytest.mark.parametrize("seed", range(20))
def test_a_stored_trace_computes_what_was_recorded_on_other_values(seed):
    torch.manual_seed(seed)
    chosen = [STEPS[n] for n in torch.randint(len(STEPS), (5,))]

    def function(x):
        for step in chosen:
            x = step(x)
        return x

    torch.save(traced(function, torch.randn(3, 4, 6)).stored(), file := io.BytesIO())
    trace = Trace.restored(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    kept = (other := torch.randn(3, 4, 6)).clone()
    assert torch.equal(trace(other), function(kept))
    assert torch.equal(other, kept)


def test_what_was_random_is_left_out():
    trace = traced(lambda x: 2 * (x * torch.rand(3, 1) + x.std() * torch.randn_like(x)), torch.randn(3, 4))
    assert trace(torch.ones(3, 4)).tolist() == [[2] * 4] * 3


def test_a_checkpoint_can_name_only_plain_arithmetic():
    with pytest.raises(ValueError, match="not plain arithmetic"):
        traced(lambda x: x.share_memory_().sort().values, torch.ones(2)).stored()
    stored = traced(torch.abs, torch.ones(2)).stored()
    stored["operations"] = [("torch.Tensor.register_hook", *stored["operations"][0][1:])]
    with pytest.raises(UserError, match="register_hook"):
        Trace.restored(stored)
