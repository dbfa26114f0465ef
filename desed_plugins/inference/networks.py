"""The network that a checkpoint's weights belong in: the embedded one, or a class of the user's."""

import sys
from contextlib import ExitStack
from importlib import import_module
from itertools import takewhile
from pathlib import Path
from unittest import mock

from torch import nn

from desed_plugins.builtin.crnn import CRNN
from desed_plugins.builtin.network import FDY_SED_KEYS, Network
from desed_plugins.errors import UserError
from desed_plugins.hosts.compat.packages import dcase_util_without_pkg_resources
from desed_plugins.hosts.fixes import Ledger
from desed_plugins.inference.answers import Answers
from desed_plugins.inference.stored import Stored


def build_network(stored: Stored, answers: Answers) -> nn.Module:
    if answers.network:
        # A fork's file may import all that its script does.
        with ExitStack() as stack:
            Ledger().apply(stack, [dcase_util_without_pkg_resources])
            network = _imported(answers.network, stored.stamp.get("network", "CRNN"))
        return network(**(stored.stamp.get("network_arguments") or stored.net))
    if stored.net.get("use_embeddings"):
        raise which_network(stored, "takes pretrained embeddings")
    try:
        return CRNN(Network.parse(_in_our_keys(stored), "net"))
    except UserError as error:
        raise which_network(stored, f"is not the stock CRNN ({error})") from None


def which_network(stored: Stored, cause: str) -> UserError:
    usual = "FDY-SED/utils/model.py" if stored.is_fdy_sed else "DESED_task/desed_task/nnet/CRNN.py"
    return UserError(
        f"The network of {stored.path} {cause}. Which file defines it? Give --network FILE.py or "
        f"FILE.py:CLASS, such as {usual} in the clone that trained it."
    )


def _in_our_keys(stored: Stored) -> dict[str, object]:
    net = stored.net
    if not stored.is_fdy_sed:
        return {key: net[key] for key in net.keys() & Network.model_fields.keys() - {"rnn_layers"}}
    # These two change what is computed, but not the shapes of the weights.
    attention, dynamic = net.get("attention", True), net.get("DY_layers", [0, 1, 1, 1, 1, 1, 1])
    if attention == "time" or (any(dynamic) and net.get("pool_dim") != "time"):
        raise UserError(f"attention: {attention}, pool_dim: {net.get('pool_dim')}")
    translated = {ours: net[key] for key, ours in FDY_SED_KEYS.items() if key in net}
    return translated | {"attention": bool(attention), "DY_layers": dynamic}


def _imported(answer: str, default_name: str) -> type[nn.Module]:
    """Only ever on the user's word: a checkpoint cannot make code run."""
    file, colon, name = answer.rpartition(".py:")
    path, name = Path(f"{file}.py" if colon else answer).resolve(), name if colon else default_name
    if path.suffix != ".py" or not path.is_file():
        raise UserError(f"--network {answer}: there is no such Python file.")
    packages = list(takewhile(lambda folder: (folder / "__init__.py").exists(), path.parents))
    module = ".".join([*(folder.name for folder in reversed(packages)), path.stem])
    # A recipe's files import from the recipe's folder and from the top of the clone.
    top, *above = map(str, path.parents[len(packages) :])
    with mock.patch.object(sys, "path", [top, *sys.path, *above]):
        try:
            return getattr(import_module(module), name)
        except (ImportError, AttributeError) as error:
            raise UserError(f"--network {answer}: {error}") from None
