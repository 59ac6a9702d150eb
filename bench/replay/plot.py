"""Speed-ups, one panel for each workload."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from bench.replay.report import Row

_STYLES = {
    "inorder": ("inorder, default drafter", "#0072b2"),
    "perfect": ("inorder, perfect drafter", "#9aa5ad"),
    "toolahead": ("ToolAhead", "#e69f00"),
}
_WIDTH = 0.27


def plot(rows: Sequence[Row], path: Path) -> None:
    workloads = list(dict.fromkeys(row.workload for row in rows))
    figure = Figure(figsize=(max(7, 2.7 * len(workloads)), 4), layout="constrained")
    panels = figure.subplots(1, len(workloads), sharey=True, squeeze=False)[0]
    for panel, workload in zip(panels, workloads, strict=True):
        _draw(panel, [row for row in rows if row.workload == workload])
        panel.set_title(workload if workload == "recordings" else f"{workload}\n(constructed)")
    panels[0].set_ylabel("speed-up over the serial run")
    legend = [Patch(color=color, label=label) for label, color in _STYLES.values()]
    legend.append(
        Patch(facecolor="0.5", hatch="////", edgecolor="white", label="derived, not executed")
    )
    figure.legend(handles=legend, loc="outside upper center", ncols=4, frameon=False)
    figure.supxlabel("the model's speed, and the tools' share of the serial run", fontsize="medium")
    figure.savefig(path, dpi=110)


def _draw(panel: Axes, rows: Sequence[Row]) -> None:
    shares = {row.speed: sum(row.serial) / (sum(row.serial) + sum(row.thinking)) for row in rows}
    speeds = sorted(shares, key=shares.__getitem__)
    systems = [system for system in _STYLES if any(row.system == system for row in rows)]
    for row in (row for row in rows if row.system in systems):
        x = speeds.index(row.speed) + (systems.index(row.system) - (len(systems) - 1) / 2) * _WIDTH
        hatch, color = None if row.executed else "////", _STYLES[row.system][1]
        panel.bar(x, row.speed_up() - 1, _WIDTH, 1, color=color, hatch=hatch, edgecolor="white")
        panel.vlines(x, *row.spread(), color="black", linewidth=1)
        if row.system == "inorder":
            top = max(1.0, *row.spread()) + 0.01
            panel.text(
                x, top, f"{row.speed_up():.3f}", rotation=90, ha="center", va="bottom", size=8
            )
    names = (speed if speed == "half" else f"{speed:g}x" for speed in speeds)
    labels = [f"{name}\n{shares[speed]:.0%}" for name, speed in zip(names, speeds, strict=True)]
    panel.set_xticks(range(len(speeds)), labels)
    panel.set_xlim(-0.55, len(speeds) - 0.45)
    panel.use_sticky_edges = False
    panel.axhline(1, color="black", linewidth=0.8)
    panel.grid(axis="y", alpha=0.3)
    panel.set_axisbelow(True)
    panel.spines[["top", "right"]].set_visible(False)
