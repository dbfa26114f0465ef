"""Which of a script's functions trains, validates, tests and so on, by what each calls. Nothing is run."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from desed_plugins.errors import UserError, suggest
from desed_plugins.hosts.checkout import local_sources, parse
from desed_plugins.hosts.description import FILE_NAME, Description

INFERENCE = (".eval", ".no_grad", ".inference_mode")


@dataclass(frozen=True)
class Outline:
    loops: list[str]
    """Each trains for one epoch. A script may choose among several."""
    main: str | None
    """Does one run."""
    validation: str | None
    test: str | None
    config_reader: str | None
    folder_maker: str | None

    @classmethod
    def of(cls, script: Path, told: Description) -> "Outline":
        graph = _CallGraph(script)
        for key in ("loop", "validation", "test"):
            if (name := getattr(told, key)) and name not in graph.functions:
                raise UserError(
                    f"{FILE_NAME}: the script has no function {name}. {suggest(name, graph.functions)}"
                )
        training = [
            it for it in graph.reached(parse(script).body) if ".backward" in graph.reached(graph.loops_in(it))
        ]
        innermost = [it for it in training if not set(graph.callees(it)) & set(training)]
        loops = [told.loop] if told.loop else [it for it in innermost if graph.functions[it].args.args]
        main = next(
            (name for name, it in graph.functions.items() if set(graph.called_in([it])) & set(loops)), None
        )
        epochs = [it for it in graph.loops_in(main) if set(graph.called_in([it])) & set(loops)]

        def doing(usual: str, names: Iterable[str], *calls: str) -> str | None:
            fitting = [it for it in names if it not in loops and set(calls) & set(graph.callees(it))]
            return usual if usual in fitting else next(iter(fitting), None)

        in_main = graph.called_in([graph.functions[main]] if main else [])
        validation = doing("validation", graph.called_in(epochs), *INFERENCE)
        places = [n for n, name in enumerate(in_main) if name in loops] or [0]
        before, after = (
            in_main[: places[0]],
            [it for it in in_main[places[-1] :] if it not in graph.called_in(epochs)],
        )
        return cls(
            loops=loops,
            main=main,
            validation=told.validation or validation,
            test=told.test or doing("test", after, *INFERENCE),
            config_reader=doing("get_configs", before, ".safe_load", ".full_load"),
            folder_maker=doing("get_save_directories", before, ".makedirs", ".mkdir"),
        )


class _CallGraph:
    """Of the functions at the top level of a script and of its own modules."""

    def __init__(self, script: Path) -> None:
        sources = sorted(local_sources(script), key=lambda path: (path == script, path))
        self._modules = {path.stem for path in sources}
        self.functions = {
            it.name: it for path in sources for it in parse(path).body if isinstance(it, ast.FunctionDef)
        }

    def called_in(self, nodes: Iterable[ast.AST]) -> list[str]:
        """The script's own functions, in the order of their calls."""
        return [name for name in self._calls(nodes) if name in self.functions]

    def reached(self, nodes: Iterable[ast.AST]) -> list[str]:
        """All that is called in them, or in the functions that they call."""
        names = self._calls(node for node in nodes if not isinstance(node, ast.FunctionDef))
        for name in names:
            if name in self.functions:
                names += [it for it in self._calls([self.functions[name]]) if it not in names]
        return names

    def callees(self, name: str) -> list[str]:
        return [it for it in self.reached(self.functions[name].body) if it != name]

    def loops_in(self, name: str | None) -> list[ast.AST]:
        nodes = ast.walk(self.functions[name]) if name in self.functions else ()
        return [it for it in nodes if isinstance(it, ast.For)]

    def _calls(self, nodes: Iterable[ast.AST]) -> list[str]:
        """A method's name starts with a dot, so that `net.train()` is not taken for the script's `train`."""
        calls = (it for node in nodes for it in ast.walk(node) if isinstance(it, ast.Call))
        names = []
        for function in (it.func for it in sorted(calls, key=lambda it: it.lineno)):
            if isinstance(function, ast.Attribute):
                is_own = ast.unparse(function.value).rpartition(".")[-1] in self._modules
                names.append(function.attr if is_own else f".{function.attr}")
            else:
                names += [it.id for it in ast.walk(function) if isinstance(it, ast.Name)]
        return list(dict.fromkeys(names))
