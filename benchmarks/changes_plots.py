"""Plots of the steps that the detector finds in public performance histories, to be looked at.

uv run --with matplotlib python -m benchmarks.changes_plots FOLDER OUT

FOLDER has JSON files with `kind` "history" and `series`, each with an `id` and `values`.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from farm.statistics.change_points import steps

COLUMNS = 3


def draw(axes: Axes, name: str, values: np.ndarray) -> None:
    found = steps(values)
    edges = [0, *(step.index for step in found), len(values)]
    axes.plot(values, ".", markersize=3)
    axes.set_title(name[-60:], fontsize=8)
    for at, step in enumerate(found):
        axes.axvline(step.index, color="red", linewidth=0.6)
        axes.hlines([step.before, step.after], edges[at : at + 2], edges[at + 1 : at + 3], "black")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for path in sorted(arguments.folder.glob("*.json")):
        content = json.loads(path.read_text())
        if content.get("kind") != "history":
            continue
        columns = min(len(content["series"]), COLUMNS)
        rows = -(-len(content["series"]) // columns)
        figure = Figure(figsize=(6 * columns, 2 * rows), layout="tight")
        for at, one in enumerate(content["series"], 1):
            draw(figure.add_subplot(rows, columns, at), one["id"], np.array(one["values"], float))
        figure.savefig(arguments.out / f"{path.stem}.png")


if __name__ == "__main__":
    main()
