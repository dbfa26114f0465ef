"""`soundscapes.json`: how a set was made, and which recording went where."""

import json
from collections.abc import Collection, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from desed_plugins import __version__
from desed_plugins.data.recordings import Recording
from desed_plugins.errors import UserError
from desed_plugins.experiments.data_sets.options import SceneOptions
from desed_plugins.files import read_versioned

MANIFEST = "soundscapes.json"
FORMAT = 1


def write_manifest(
    folder: Path,
    options: SceneOptions,
    n_clips: Mapping[str, int],
    parts: Mapping[str, Collection[Recording]],
) -> None:
    manifest = {
        "format": FORMAT,
        "versions": {"desed-plugins": __version__} | {name: version(name) for name in ("scaper", "numpy")},
        "options": options.model_dump(mode="json"),
        "clips": dict(n_clips),
        "recordings": {
            part: [_entry(recording) for recording in sorted(recordings, key=lambda it: it.path)]
            for part, recordings in parts.items()
        },
    }
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1), encoding="utf-8")


def trained_on(folder: Path) -> list[dict[str, Any]]:
    """The recordings that a model has heard if it was trained and validated on the set in `folder`."""
    try:
        parts = read_versioned(folder / MANIFEST, FORMAT)["recordings"]
        return [entry for part, entries in parts.items() if part != "test" for entry in entries]
    except (KeyError, TypeError):
        raise UserError(f"{folder / MANIFEST} is not as `data synth` wrote it.") from None


def _entry(recording: Recording) -> dict[str, Any]:
    keys = ("label", "is_background", "sha256", "origin")
    return {"path": str(recording.path.absolute()), **{key: getattr(recording, key) for key in keys}}
