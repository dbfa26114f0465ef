"""Plugins for tests, and a way to install them as another package would."""

from desed_plugins.core.hooks import hookimpl
from desed_plugins.core.plugin import Plugin, Stage
from desed_plugins.core.views import TargetMap, View

ENTRY_POINTS = """
[desed_plugins.plugins]
copies = tests.support.probes:Copies
[desed_plugins.warps]
reverse = tests.support.probes:reverse
"""


class Copies(Plugin):
    """Two views that are the originals."""

    stage = Stage.WARP

    @hookimpl
    def make_views(self, batch):
        return [View.of(batch, group) for _ in range(2) for group in batch.groups]


class Reversed(TargetMap):
    def frames(self, values):
        return values.flip(-1)


def reverse(view, draw):
    return view.with_audio(view.audio.flip(-1), Reversed())


def install(folder, entry_points=ENTRY_POINTS):
    """Make `folder`, once on the path, a package with these entry points."""
    info = folder / "probes-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: probes\nVersion: 1\n")
    (info / "entry_points.txt").write_text(entry_points)
    return folder
