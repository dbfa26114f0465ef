"""Telling a script where the groups of an enlarged batch begin."""

from collections.abc import Iterator, MutableMapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from desed_plugins.errors import UserError
from desed_plugins.hosts.fixes import rebound
from desed_plugins.hosts.parts import places_of


class GroupSizes:
    """Group masks are positional, so a step that keeps its old sizes would train wrongly without a sign."""

    def __init__(self, state: MutableMapping[str, Any], sizes: Sequence[int]) -> None:
        self._places = places_of(state, sizes)
        self._lists: list[_Watched] = []

    @contextmanager
    def changed_to(self, sizes: Sequence[Any]) -> Iterator[None]:
        self._lists = []
        with ExitStack() as stack:
            for holder, key in self._places:
                new = iter(sizes)
                self._lists.append(_Watched(old and next(new) for old in holder[key]))
                # Rebound, never edited: the sampler and the checkpoint share the script's list.
                stack.enter_context(rebound(holder, **{key: self._lists[-1]}))
            yield

    @property
    def were_read(self) -> bool:
        return any(it.was_read for it in self._lists)

    def check_read(self) -> None:
        if not self.were_read:
            raise UserError(
                "The script's step did not read its list of batch sizes, so it cannot know where the groups "
                "of the enlarged batch begin. Take them from the config's list inside the step."
            )


class _Watched(list[Any]):
    was_read = False

    def __iter__(self) -> Iterator[Any]:
        self.was_read = True
        return super().__iter__()

    def __getitem__(self, index: Any) -> Any:
        self.was_read = True
        return super().__getitem__(index)
