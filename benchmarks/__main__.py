"""Times the package beside the alternatives, in one run. A ratio is the alternative's time over ours.

The hosts are found through DESED_TASK_DIR and FDY_SED_DIR, or in third_party/.
"""

import argparse
import os
import platform
import tempfile
import time
import warnings
from pathlib import Path

import torch

from benchmarks import commands, data, functions, prediction, scoring, stages, training
from benchmarks.setting import Missing, Setting

TARGETS = {
    "crnn": training.crnn,
    "fdy": training.fdy_crnn,
    "stages": stages.stages,
    "plugins": functions.plugins_share,
    "epoch": training.epoch,
}
SECTIONS = TARGETS | {
    "commands": commands.commands,
    "functions": functions.functions,
    "predict": prediction.prediction,
    "scoring": scoring.scoring,
    "check": data.check,
    "synth": data.synth,
}
GROUPS = {"targets": list(TARGETS), "all": list(SECTIONS)}


def main() -> None:
    listing = [f"  {name:10} {section.__doc__.splitlines()[0]}" for name, section in SECTIONS.items()]
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog="\n".join(["sections:", *listing, f"  {'targets':10} {', '.join(TARGETS)}"]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", help="default: all")
    parser.add_argument("--quick", action="store_true", help="small inputs, to see that it works")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--published", type=Path, help="for scoring: see docs/scoring.md")
    parser.add_argument("--soundbank", type=Path, help="for `data synth` and `data mismatch`")
    parser.add_argument("--scratch", type=Path, help="check needs 9 GB there, and epoch 3 GB")
    flags = parser.parse_args()
    names = [name for asked in flags.sections or ["all"] for name in GROUPS.get(asked, [asked])]
    if unknown := set(names) - set(SECTIONS):
        parser.error(f"unknown sections: {', '.join(unknown)}")

    if flags.device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    warnings.simplefilter("ignore")
    device = torch.cuda.get_device_name() if flags.device == "cuda" else platform.machine()
    threads = f"{torch.get_num_threads()} threads on {os.cpu_count()} cores"
    print(f"torch {torch.__version__}, {device}, {threads}, load {os.getloadavg()[0]:.1f}")
    for name in names:
        print(f"\n== {name}: {SECTIONS[name].__doc__.splitlines()[0]}", flush=True)
        started = time.perf_counter()
        with tempfile.TemporaryDirectory(dir=flags.scratch) as scratch:
            try:
                SECTIONS[name](
                    Setting(
                        flags.device, flags.quick, Path(scratch).resolve(), flags.published, flags.soundbank
                    )
                )
            except Missing as need:
                print(f"Not measured: this needs {need}.")
        print(f"({time.perf_counter() - started:.0f} s)")


if __name__ == "__main__":
    main()
