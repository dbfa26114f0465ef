"""The warm-up of learning rate and consistency weight, under DESED_task's names."""

import math
from typing import Any

from torch.optim import Optimizer


class ExponentialWarmup:
    """exp(-5 (1 - t)^2). As in the baseline, the very first step runs at the full rate."""

    def __init__(self, optimizer: Optimizer, max_lr: float, rampup_len: int) -> None:
        self.optimizer = optimizer
        self.max_lr = max_lr
        self.rampup_len = rampup_len
        self.step_num = 1

    def _get_scaling_factor(self) -> float:
        remaining = max(0.0, 1 - self.step_num / self.rampup_len) if self.rampup_len else 0.0
        return math.exp(-5 * remaining**2)

    def step(self) -> None:
        self.step_num += 1
        for group in self.optimizer.param_groups:
            group["lr"] = self.max_lr * self._get_scaling_factor()

    def state_dict(self) -> dict[str, Any]:
        return {"max_lr": self.max_lr, "rampup_len": self.rampup_len, "step_num": self.step_num}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.max_lr, self.rampup_len, self.step_num = state["max_lr"], state["rampup_len"], state["step_num"]
