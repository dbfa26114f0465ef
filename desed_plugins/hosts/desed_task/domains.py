"""Telling recordings from synthetic soundscapes. With `--strong_real`, the strong group holds both."""

from pathlib import Path
from typing import Any

from torch.utils.data import ConcatDataset, Dataset


class DomainFlagged(Dataset[Any]):
    """The host's training set, with a last item that says whether the clip is a recording."""

    def __init__(self, dataset: Any, real: list[bool]) -> None:
        self._dataset = dataset
        self._real = real

    def __len__(self) -> int:
        return len(self._real)

    def __getitem__(self, index: int) -> list[Any]:
        return [*self._dataset[index], self._real[index]]


def flag_domains(module: Any) -> DomainFlagged | None:
    """The module's training set with flags, or None if a clip's group already tells its domain."""
    dataset = getattr(module, "train_data", None)
    if not isinstance(dataset, ConcatDataset) or not isinstance(strong := dataset.datasets[0], ConcatDataset):
        return None
    data = module.hparams["data"]
    real_folder = Path(data.get("strong_folder") or "")
    # The scripts put the synthetic set last, which settles it where both share a folder.
    shared = real_folder == Path(data.get("synth_folder") or "")
    real: list[bool] = []
    for part in strong.datasets:
        is_real = getattr(part, "audio_folder", None) == real_folder
        real += [is_real and not (shared and part is strong.datasets[-1])] * len(part)  # type: ignore[arg-type]
    return DomainFlagged(dataset, real + [True] * (len(dataset) - len(real)))
