"""`data download`: DESED, in the layout that the hosts' stock configs describe."""

import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from desed_plugins.data.archives import unpack
from desed_plugins.data.classes import DESED_CLASSES
from desed_plugins.data.clips import clips_named_in
from desed_plugins.data.durations import add_durations
from desed_plugins.data.host_configs import paths_of, with_data
from desed_plugins.data.tables import write_table
from desed_plugins.data.zenodo import ZENODO, fetch
from desed_plugins.errors import UserError, suggest
from desed_plugins.experiments.data_sets import ready_configs, youtube
from desed_plugins.experiments.data_sets.desed_layout import PARTS, SYNTHETIC_LINKS, Subset, desed_settings
from desed_plugins.files import atomic_path, check_space
from desed_plugins.messages import say
from desed_plugins.settings import write_yaml

WORK = ".downloads"
FORMAT = 1


@dataclass(frozen=True)
class Outcome:
    n_clips: int
    n_gone: int = 0
    n_failed: int = 0
    missing_list: Path | None = None


def download_desed(out: Path, names: Sequence[str], n_jobs: int, server: str = ZENODO) -> dict[str, Outcome]:
    """Fetches what `out` lacks of these parts, or of all. Returns how each folder of clips stands."""
    for name in set(names) - PARTS.keys():
        raise UserError(f"DESED has no part '{name}'. {suggest(name, PARTS)}")
    subsets = [subset for name, part in PARTS.items() if name in names or not names for subset in part]
    if any(subset.from_youtube for subset in subsets):
        youtube.check_tools()
    try:
        for subset in subsets:
            _install(subset, out, server)
        _link_synthetic(out)
        clips = {subset: clips_named_in(out / subset.table) for subset in subsets}
        wanted = {it: youtube.still_wanted(clips[it], out / it.audio) for it in subsets if it.from_youtube}
        check_space(out, sum(map(len, wanted.values())) * youtube.CLIP_BYTES)
        outcomes = {}
        for subset in subsets:
            lacking = youtube.fetch_clips(wanted.get(subset, []), out / subset.audio, n_jobs)
            outcomes[subset.audio] = _take_stock(subset, out, len(clips[subset]), lacking)
        _write_configs(out)
    except OSError as error:
        raise UserError(f"Cannot write to {out}: {error}") from None
    return outcomes


def _install(subset: Subset, out: Path, server: str) -> None:
    """The receipt is written last, so whatever was interrupted is taken up again."""
    receipt, table = out / WORK / f"{subset.file.name}.json", out / subset.table

    def is_there() -> bool:
        return table.exists() and (subset.from_youtube or (out / subset.audio).is_dir())

    if is_there() and receipt.exists():
        return
    say(f"Fetching {subset.file.url(server)}")
    path = fetch(subset.file, out / WORK, server)
    if path.suffix != ".tsv":
        unpack(path, out)
    elif not table.exists():
        with atomic_path(table) as scratch:
            shutil.copyfile(path, scratch)
    if not is_there():
        raise UserError(f"{path} lacks {subset.table} or its clips. Has the Zenodo record changed?")
    with atomic_path(receipt) as scratch:
        scratch.write_text(json.dumps({"format": FORMAT, "url": subset.file.url(server)}), encoding="utf-8")
    path.unlink()


def _link_synthetic(out: Path) -> None:
    for name in SYNTHETIC_LINKS:
        if (out / "dcase_synth" / name).exists() and not (link := out / name).exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(Path("../../dcase_synth", name), target_is_directory=True)


def _take_stock(subset: Subset, out: Path, n_listed: int, lacking: Mapping[str, youtube.Failure]) -> Outcome:
    if subset.durations:
        # FDY-SED needs these tables, and cannot make them.
        add_durations(out / subset.audio, out / subset.durations)
    # Under desed's name for it, by which the organisers know it.
    missing_list = out / "missing_files" / f"missing_files_{Path(subset.audio).name}.tsv"
    if not lacking:
        missing_list.unlink(missing_ok=True)
        return Outcome(n_listed)
    table = pd.DataFrame({"filename": list(lacking), "error": [it.reason for it in lacking.values()]})
    gone = [it.cause is youtube.Cause.GONE for it in lacking.values()]
    write_table(table.assign(gone=gone), missing_list)
    return Outcome(n_listed - len(lacking), gone.count(True), gone.count(False), missing_list)


def _write_configs(out: Path) -> None:
    resampled, original = (desed_settings(out, resampled=it) for it in (True, False))
    data = {key: path for key, path in resampled.items() if "pubeval" not in key}
    baseline = ready_configs.baseline_config(DESED_CLASSES, data)
    fdy_sed = with_data(ready_configs.fdy_sed_config(baseline), original)
    baseline["test_sets"] = {
        "validation": paths_of(resampled, "test"),
        "public_eval": paths_of(resampled, "pubeval"),
    }
    for name, config in {ready_configs.BASELINE: baseline, ready_configs.FDY_SED: fdy_sed}.items():
        if not (out / name).exists():
            write_yaml(config, out / name)
