"""Comparing a network with its twin under `fast`."""

from contextlib import contextmanager
from copy import deepcopy

import torch
from torch import nn

from desed_plugins.core.batch import Geometry
from desed_plugins.core.host import Host
from desed_plugins.core.pipeline import Pipeline


@contextmanager
def sped_up(student, *assignments, mel=None):
    host = Host(geometry=Geometry(16000, 16000, 256, 4, 128), groups=(), n_epochs=1, mel=mel, student=student)
    with host.patches:
        Pipeline.of("fast", *assignments).setup(host)
        yield host


def unsettled(network):
    """With weights and statistics that are not the initial ones, which hide mistakes."""
    with torch.no_grad():
        for part in network.modules():
            if isinstance(part, nn.BatchNorm2d) and part.affine:
                for values in (part.weight, part.bias, part.running_mean, part.running_var):
                    values += torch.rand_like(values) - 0.5
        for name, weight in network.named_parameters():
            weight *= 30 if "conv1d2" in name else 1
    return network


def results(network, inputs):
    """The outputs, every gradient and the statistics of one pass."""
    outputs = network(inputs)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    weights = torch.Generator().manual_seed(0)
    loss = sum((it * torch.randn(it.shape, generator=weights)).sum() for it in outputs)
    learning = {
        name: it for name, it in [*network.named_parameters(), ("inputs", inputs)] if it.requires_grad
    }
    gradients = dict(zip(learning, torch.autograd.grad(loss, list(learning.values())), strict=True))
    return {"outputs": outputs, "gradients": gradients, "statistics": deepcopy(dict(network.named_buffers()))}


def assert_alike(plain, inputs, *assignments):
    """In float64, in training and then in eval mode. Returns the names of what was left alone."""
    plain, inputs = plain.double(), inputs.double().requires_grad_()
    twin = deepcopy(plain)
    with sped_up(twin, *assignments) as host:
        for training in (True, False):
            ours, theirs = (results(it, inputs) for it in nn.ModuleList([twin, plain]).train(training))
            torch.testing.assert_close(ours, theirs, rtol=1e-9, atol=1e-9)
    return host.left_alone


def error(some, exact):
    """Relative to the size of the whole."""
    some, exact = (torch.cat([it.flatten().double() for it in values]) for values in (some, exact))
    return ((some - exact).norm() / exact.norm()).item()


def assert_as_exact_in_float32(plain, inputs):
    exact, twin = results(deepcopy(plain).double(), inputs.double()), deepcopy(plain)
    with sped_up(twin):
        ours = results(twin, inputs)
    assert error(ours["outputs"], exact["outputs"]) < 2e-6
    assert error(ours["gradients"].values(), exact["gradients"].values()) < 2e-5
    torch.testing.assert_close(
        ours["statistics"], exact["statistics"], check_dtype=False, rtol=1e-5, atol=1e-5
    )
