import gc
import re
from functools import partial

import torch

from tests.faults.injected import at_step
from tests.faults.support import RCT_AND_BDS


def print_live_tensors():
    print("live:", sum(issubclass(type(it), torch.Tensor) for it in gc.get_objects()), flush=True)


def test_no_tensor_outlives_its_step_or_epoch(host):
    host.change(training={"n_epochs": 5})
    # Without the collector, a tensor that is caught in a cycle counts as kept.
    counts = [gc.disable, *(partial(at_step, step, print_live_tensors) for step in (10, 18))]
    output = host.run(*RCT_AND_BDS, "--plugins", "fast", prepare=counts, keep_steps=False).output
    third_epoch, fifth_epoch = map(int, re.findall(r"live: (\d+)", output))
    # What the current step holds varies a little. Anything kept of each epoch would add two.
    assert fifth_epoch < third_epoch + 2
