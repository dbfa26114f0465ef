"""Values of all the processes that train together."""

from typing import TypeVar

from torch import distributed

Value = TypeVar("Value")


def gathered(own: Value) -> list[Value]:
    """By rank. Each process must call this at the same point."""
    if not (distributed.is_available() and distributed.is_initialized()):
        return [own]
    everyones = [own] * distributed.get_world_size()
    distributed.all_gather_object(everyones, own)
    return everyones
