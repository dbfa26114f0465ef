"""A run that only tests."""

from itertools import count
from pathlib import Path

from desed_plugins.errors import UserError, listed
from desed_plugins.files import new_folder
from desed_plugins.hosts import stamp
from desed_plugins.hosts.checkpoint_files import LAST, save_checkpoint
from desed_plugins.hosts.fdy_sed import checkpoint
from desed_plugins.hosts.fdy_sed.naming import FolderCall
from desed_plugins.hosts.fdy_sed.run import Run
from desed_plugins.ops.tracing import mapped


def start_test(run: Run, call: FolderCall, given: Path | None, home: Path | None) -> None:
    """Read a folder's best weights, or its last.ckpt, and write to a new folder in it or in `home`."""
    tested = given or call.tested_folder()
    source = tested.parent if tested.is_file() else tested
    last, weights = (
        source / LAST,
        [checkpoint.best_weights_in(source, role) for role in checkpoint.NETWORKS],
    )
    names = list(checkpoint.BEST_WEIGHTS.values())
    if tested.is_file() and tested not in (*weights, last):
        raise UserError(f"FDY-SED tests a run's folder, or its {listed([*names, LAST])}, unlike {tested}.")
    if tested != last and (missing := [name for name, it in zip(names, weights, strict=True) if not it]):
        raise UserError(f"{source} has no {' and no '.join(missing)}. Is it a run's folder?")
    stored = checkpoint.load(last) if last.exists() else {}
    trained = stamp.checked_stamp(stored.get(stamp.STAMP_KEY), run.classes, None)

    stock_folder, paths = call.paths(None)
    folder = new_folder((home or source) / f"test_{n}" for n in count())
    if tested == last:
        weights = [folder / f"last_{role}.pt" for role in checkpoint.NETWORKS]
        for role, network in checkpoint.NETWORKS.items():
            save_checkpoint(stored[network], folder / f"last_{role}.pt")
    call.config["generals"]["save_folder"] = str(folder)
    call.state |= mapped(lambda path: path and path.replace(str(stock_folder), str(folder), 1), paths)
    call.state["best_paths"] = list(map(str, weights))
    run.open_test(folder, call.state["seed"], tested, trained)
