"""The bar charts of the docs."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib.pyplot as plt

IMAGES = Path(__file__).parent.parent / "docs" / "images"
COLOURS = ["#b8b8b8", "#f0b35a", "#79b0dd", "#1f5fa8"]


def grouped_bars(
    name: str, label: str, series: Mapping[str, Mapping[str, float]], *, log: bool = False
) -> None:
    """Draw a bar for each series in each group. The last series is the darkest."""
    groups = list(dict.fromkeys(group for values in series.values() for group in values))
    height = 0.8 / len(series)
    with plt.rc_context({"svg.fonttype": "none", "svg.hashsalt": name, "font.size": 9}):
        figure, axes = plt.subplots(figsize=(7, 1 + 0.2 * len(groups) * len(series)), layout="constrained")
        for row, (title, values) in enumerate(series.items()):
            places = [groups.index(group) + row * height for group in values]
            bars = axes.barh(
                places, list(values.values()), height, label=title, color=COLOURS[row - len(series)], log=log
            )
            axes.bar_label(bars, fmt="{:,.0f}", padding=2, fontsize=8)
        axes.set_yticks([n + 0.4 - height / 2 for n in range(len(groups))], groups)
        axes.set_xlabel(label)
        axes.margins(x=0.1, y=0.02)
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
        figure.legend(loc="outside upper center", ncols=len(series), frameon=False)
        IMAGES.mkdir(exist_ok=True)
        figure.savefig(IMAGES / f"{name}.svg", metadata={"Date": None, "Creator": None})
