"""The repair of a recipe's `local/resample_folder.py`."""

from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from inspect import signature
from pathlib import Path

from tqdm import tqdm

from desed_plugins.data.audio import duration_s, write_wav
from desed_plugins.hosts.fixes import DoesNotFit, Patches, replace, require_parameters

TOLERANCE_S = 0.01


def resample_what_is_missing() -> Patches:
    """Each clip that is missing or cut short is resampled, even if the folders hold equally many files."""
    resampling = import_module("local.resample_folder")

    def resample_folder(in_dir: str, out_dir: str, target_fs: int = 16000, regex: str = "*.wav") -> bool:
        def convert(source: Path) -> None:
            audio, rate = resampling.torchaudio.load(source)
            samples = resampling.resample(audio, rate, target_fs).T.numpy()
            write_wav(Path(out_dir, source.name), samples, target_fs, subtype="FLOAT")

        stale = [
            source
            for source in sorted(Path(in_dir).glob(regex))
            if duration_s(Path(out_dir, source.name)) < duration_s(source) - TOLERANCE_S
        ]
        if stale:
            with ThreadPoolExecutor() as pool:
                list(tqdm(pool.map(convert, stale), desc=f"Resampling {in_dir}", total=len(stale)))
        return bool(stale)

    if list(signature(resampling.resample_folder).parameters) != list(signature(resample_folder).parameters):
        raise DoesNotFit("resample_folder takes other arguments")
    require_parameters(resampling.resample, "audio", "orig_fs", "target_fs")
    yield replace(resampling, "resample_folder", resample_folder)
