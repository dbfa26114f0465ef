"""Which of a script's functions trains, validates, tests and so on, by what each calls. Nothing is run."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from desed_plugins.errors import UserError, suggest
from desed_plugins.hosts.checkout import called_names, local_sources, parse
from desed_plugins.hosts.description import FILE_NAME, Description

INFERENCE = ("eval", "no_grad", "inference_mode")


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
            it for it in graph.reached(parse(script).body) if "backward" in graph.reached(graph.loops_in(it))
        ]
        innermost = [it for it in training if not set(graph.callees(it)) & set(training)]
        loops = [told.loop] if told.loop else [it for it in innermost if graph.functions[it].args.args]
        main = next((name for name, it in graph.functions.items() if called_names(it) & set(loops)), None)
        epochs = [it for it in graph.loops_in(main) if called_names(it) & set(loops)]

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
            config_reader=doing("get_configs", before, "safe_load", "full_load"),
            folder_maker=doing("get_save_directories", before, "makedirs", "mkdir"),
        )


class _CallGraph:
    """Of the functions at the top level of a script and of its own modules."""

    def __init__(self, script: Path) -> None:
        trees = map(parse, sorted(local_sources(script), key=lambda path: (path == script, path)))
        self.functions = {
            it.name: it for tree in trees for it in tree.body if isinstance(it, ast.FunctionDef)
        }

    def called_in(self, nodes: Iterable[ast.AST]) -> list[str]:
        """The script's own functions, in the order of their calls."""
        calls = (it for node in nodes for it in ast.walk(node) if isinstance(it, ast.Call))
        names = (
            getattr(it.func, "id", None) or getattr(it.func, "attr", "")
            for it in sorted(calls, key=lambda it: it.lineno)
        )
        return [name for name in dict.fromkeys(names) if name in self.functions]

    def reached(self, nodes: Iterable[ast.AST]) -> list[str]:
        """All that is called in them, or in the functions that they call."""
        names = [
            name
            for node in nodes
            if not isinstance(node, ast.FunctionDef)
            for name in sorted(called_names(node))
        ]
        for name in names:
            if name in self.functions:
                names += sorted(called_names(self.functions[name]).difference(names))
        return list(dict.fromkeys(names))

    def callees(self, name: str) -> list[str]:
        return [it for it in self.reached(self.functions[name].body) if it != name]

    def loops_in(self, name: str | None) -> list[ast.AST]:
        nodes = ast.walk(self.functions[name]) if name in self.functions else ()
        return [it for it in nodes if isinstance(it, ast.For)]
