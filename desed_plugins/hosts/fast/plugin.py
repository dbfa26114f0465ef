from functools import cache

from pydantic import Field
from torch import nn

from desed_plugins.core.acceleration import Accelerator
from desed_plugins.core.hooks import hookimpl
from desed_plugins.core.host import Host
from desed_plugins.core.plugin import Stage
from desed_plugins.hosts.fast.allocator import freed_memory_kept
from desed_plugins.hosts.fast.forwards import quicker_forward
from desed_plugins.hosts.fast.layers import is_unchanged, place_in_block
from desed_plugins.hosts.fast.stack import FusedStack
from desed_plugins.hosts.fixes import rebound
from desed_plugins.messages import say
from desed_plugins.ops.dynamic_convolution import is_convolution


class Fast(Accelerator):
    """The same networks and checkpoints, in less time and memory."""

    # After any plugin that changes the layers.
    stage = Stage.LOSS

    bf16: bool = Field(False, description="Convolve in bfloat16. This changes the results.")
    compile: bool = Field(False, description="Pass the convolutions to torch.compile. Untried on a GPU.")

    @property
    def binds_checkpoint(self) -> bool:
        return self.bf16

    @hookimpl
    def setup(self, host: Host) -> None:
        host.patches.enter_context(freed_memory_kept())
        for role, model in {"mel": host.mel, "student": host.student, "teacher": host.teacher}.items():
            if isinstance(model, nn.Module):
                changed = self._speed_up(model, host)
                host.left_alone += [f"{role}.{name}" for name, it in model.named_modules() if it in changed]
        if host.left_alone:
            _say_once(
                f"fast leaves these as they are, being changed or unknown: {', '.join(host.left_alone)}"
            )

    def _speed_up(self, model: nn.Module, host: Host) -> list[nn.Module]:
        """Returns the parts that it would have taken over, if they were as it knows them."""
        changed = []
        for parent in list(model.modules()):
            for name, part in list(parent.named_children()):
                forward = quicker_forward(part)
                is_stack = isinstance(part, nn.Sequential) and any(map(is_convolution, part))
                if forward and is_unchanged(part):
                    host.patches.enter_context(rebound(vars(part), forward=forward))
                elif is_stack and is_unchanged(part):
                    fused = FusedStack.like(part, bf16=self.bf16, compiled=self.compile)
                    host.patches.enter_context(rebound(parent._modules, **{name: fused}))
                    changed += [layer for layer in fused if place_in_block(layer) is None]
                elif forward or is_stack:
                    changed.append(part)
        return changed


_say_once = cache(say)
