"""Telling the hosts' functions as they ship from those that a user has edited."""

import ast
import dis
import hashlib
import inspect
import textwrap
from functools import cache
from types import CodeType
from typing import Any

from desed_plugins.messages import say

STOCK: dict[str, dict[str, str]] = {
    "batched_decode_preds": {
        "b9a332b605b76bf0": "2021",
        "31af963690e20092": "2023",
        "c50dd78732751fae": "2024",
    },
    "decode_pred_batch": {"b99e5b606af3d2b5": "FDY-SED"},
    "compute_psds_from_operating_points": {
        "e77ad40c8424bcdf": "DESED_task",
        "c02c171978c62347": "DESED_task until 2022, FDY-SED",
    },
    "compute_per_intersection_macro_f1": {"16d8b0e67ddb60e6": "DESED_task"},
    "compute_psds_from_scores": {"1aff68ea506c35ac": "DESED_task"},
    "compute_sed_eval_metrics": {"e056f592e6eddc23": "DESED_task"},
    "event_based_evaluation_df": {"1c24255de273782a": "DESED_task"},
    "segment_based_evaluation_df": {"d37c95a7a860ccd4": "DESED_task"},
    "get_event_list_current_file": {"844c97ab32ded7a1": "DESED_task"},
    "decode_strong": {"24a4145b38f85ebe": "DESED_task", "512005e165b946a9": "FDY-SED"},
    "_frame_to_time": {"d5bd177b98f9d1da": "DESED_task", "a2921cc48b29be7c": "FDY-SED"},
    "find_contiguous_regions": {"6b95675bc63b819a": "FDY-SED"},
    "__call__": {"4c1cf84154175406": "DESED_task"},
    "forward": {
        "6e33feb4220523e9": "GLU",
        "83efd35f2fdba216": "ContextGating",
        "fc91ccb7a79fe129": "Dynamic_conv2d",
    },
}
"""For each function, the digests of its known versions, and what each is called."""
LIBRARIES = ("dcase_util", "pathlib", "psds_eval", "scipy", "sed_scores_eval")
"""Where the other functions and classes that they name come from."""


class NotCovered(Exception):
    """The host's own function must handle this call."""


def version_of(function: Any, name: str) -> str | None:
    """Which stock version of `name` this is, if it and all the helpers that it calls are unedited."""
    if not inspect.isfunction(function) or not (version := STOCK[name].get(digest(function.__code__))):
        return None
    for called in _global_names(function.__code__) & function.__globals__.keys():
        helper = function.__globals__[called]
        if called in STOCK:
            if not version_of(helper, called):
                return None
        elif callable(helper) and str(getattr(helper, "__module__", "")).partition(".")[0] not in LIBRARIES:
            return None
    return version


def require_stock(instance: Any, *methods: str) -> None:
    """For objects that a stand-in meets only when it is called."""
    for name in methods:
        method = getattr(instance, name, None)
        if not version_of(getattr(method, "__func__", None), name):
            say_edited(f"{getattr(instance, '__name__', type(instance).__name__)}.{name}")
            raise NotCovered


@cache
def say_edited(name: str) -> None:
    say(f"{name} is not the host's stock code, or calls code that is not. It runs as it is, and is slower.")


@cache
def digest(code: CodeType) -> str:
    """Of a function's syntax tree, without its layout, comments and docstring."""
    try:
        function = ast.parse(textwrap.dedent(inspect.getsource(code))).body[0]
    except (OSError, SyntaxError):
        return ""
    if isinstance(function, ast.FunctionDef) and ast.get_docstring(function) is not None:
        del function.body[0]
    return hashlib.sha256(ascii(_plain(function)).encode()).hexdigest()[:16]


def _plain(node: Any) -> Any:
    """Unlike `ast.dump`, the same in every Python: fields that newer ones add are empty in older code."""
    if isinstance(node, ast.Constant):
        return ["Constant", node.value]
    if isinstance(node, ast.JoinedStr):
        # Some versions of the parser leave empty texts among the parts of an f-string.
        return ["JoinedStr", *(_plain(it) for it in node.values if _plain(it) != ["Constant", ""])]
    if isinstance(node, ast.AST):
        fields = {name: _plain(value) for name, value in ast.iter_fields(node) if value not in (None, [])}
        return [type(node).__name__, *sorted(fields.items())]
    return list(map(_plain, node)) if isinstance(node, list) else node


@cache
def _global_names(code: CodeType) -> frozenset[str]:
    return frozenset(it.argval for it in dis.get_instructions(code) if it.opname == "LOAD_GLOBAL")
