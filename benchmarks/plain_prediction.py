"""What one would write for `predict`'s work with DESED_task's own parts: the student, in batches.

python -m benchmarks.plain_prediction CLONE CHECKPOINT FOLDER OUT DEVICE
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
import torch
from scipy.ndimage import median_filter
from torchaudio.transforms import AmplitudeToDB, MelSpectrogram

BATCH = 24


def main(clone: str, checkpoint: str, folder: str, out: str, device: str) -> None:
    sys.path.insert(0, clone)
    from desed_task.nnet.CRNN import CRNN

    stored = torch.load(checkpoint)
    network = CRNN(**stored["hyper_parameters"]["net"]).to(device)
    network.load_state_dict(stored["sed_student"])
    network.eval()
    window = {"window_fn": torch.hamming_window, "wkwargs": {"periodic": False}}
    mel = MelSpectrogram(16000, 2048, hop_length=256, f_max=8000, power=1, **window).to(device)
    to_db, paths = AmplitudeToDB("amplitude"), sorted(Path(folder).iterdir())
    to_db.amin = 1e-5
    for kind in ("scores_raw", "scores"):
        Path(out, kind).mkdir(parents=True)
    for start in range(0, len(paths), BATCH):
        batch = paths[start : start + BATCH]
        audio = torch.from_numpy(np.stack([soundfile.read(path, dtype="float32")[0] for path in batch]))
        with torch.no_grad():
            levels = to_db(mel(audio.to(device))).clamp(-50, 80)
            low, high = levels.amin((1, 2), keepdim=True), levels.amax((1, 2), keepdim=True)
            frames, _ = network((levels - low) / (high - low + 1e-8) * 2 - 1)
        for path, raw in zip(batch, frames.mT.cpu().numpy(), strict=True):
            for kind, scores in (("scores_raw", raw), ("scores", median_filter(raw, (7, 1)))):
                times_s = np.arange(len(scores) + 1) * 0.064
                table = pd.DataFrame(scores).assign(onset=times_s[:-1], offset=times_s[1:])
                table.to_csv(Path(out, kind, f"{path.stem}.tsv"), sep="\t", index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
