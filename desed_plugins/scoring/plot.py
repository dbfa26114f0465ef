"""The picture of a report's PSD-ROC curves."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Picture

from desed_plugins.files import atomic_path
from desed_plugins.plotting import plain_text
from desed_plugins.scoring.psds import Psds
from desed_plugins.scoring.report import Report
from desed_plugins.scoring.roc import Curve

MAX_NAMED_CLASSES = 20


def plot_psd_roc(report: Report, path: Path) -> None:
    """A panel for each PSDS, with the classes' curves behind the overall one."""
    rocs = {name: figure.roc for name, figure in report.figures.items() if figure.roc}
    with plain_text():
        picture = Picture(figsize=(5 * len(rocs) + 2.5, 4.5), layout="constrained")
        for axes, (name, roc) in zip(picture.subplots(1, len(rocs)), rocs.items(), strict=True):
            other = report.against[name].roc if report.against else None
            legend = _draw(axes, roc, other)
            title = f"{name.upper()} {roc.value:.4f}" + (f" against {other.value:.4f}" if other else "")
            axes.set_title(f"{title} ({report.convention})")
        # A space, since matplotlib hides names that start with an underscore.
        lines, names = zip(*((line, f" {name}") for line, name in legend), strict=True)
        picture.legend(lines, names, loc="outside right center", frameon=False, fontsize="small")
        with atomic_path(path) as scratch:
            picture.savefig(scratch, format=path.suffix[1:].lower(), dpi=150)


def _draw(axes: Axes, roc: Psds, other: Psds | None) -> list[tuple[Any, str]]:
    """Returns the lines to name."""
    limit = roc.scenario.max_fp_per_hour

    def steps(curve: Curve, **style: Any) -> Any:
        rates, recall = np.append(curve.fp_per_hour, limit), np.append(curve.recall, curve.recall[-1])
        return axes.step(rates, recall, where="post", **style)[0]

    legend = [(steps(roc.curve, color="black", linewidth=2.5, zorder=3), "PSD-ROC")]
    if other:
        legend.append(
            (steps(other.curve, color="black", linestyle="--", zorder=3), "PSD-ROC of the other system")
        )
    for index, (name, curve) in enumerate(roc.class_curves.items()):
        if len(roc.class_curves) <= MAX_NAMED_CLASSES:
            style = {"color": f"C{index % 10}", "linestyle": "-" if index < 10 else ":"}
            legend.append((steps(curve, linewidth=1, **style), name))
        else:
            steps(curve, color="lightgrey", linewidth=0.5)
    axes.set(
        xlim=(0, limit),
        ylim=(0, 1.01),
        xlabel="Effective false positives per hour",
        ylabel="True positive rate",
    )
    axes.grid(alpha=0.3)
    return legend
