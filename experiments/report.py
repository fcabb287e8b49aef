"""What the experiments share: their options, and a table and a figure in the output folder."""

import argparse
import sys
from itertools import chain
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
parser.add_argument("--quick", action="store_true", help="a size that only shows that it runs")
parser.add_argument("--out", type=Path, default=Path("results"), help="where to write")
parser.add_argument("--data", type=Path, help="the folder of real samples, as CSV files")
options = parser.parse_args()
options.out.mkdir(parents=True, exist_ok=True)
stem = options.out / Path(sys.argv[0]).stem
stem.with_suffix(".md").write_text("")


def size(full, quick):
    return quick if options.quick else full


def real(name):
    return np.loadtxt(options.data / f"{name}.csv", delimiter=",", skiprows=1)


def table(header, rows):
    """Print rows as they come, write them as Markdown, and return them."""
    found = []
    with stem.with_suffix(".md").open("a") as file:
        for row in chain([header, ["---"] * len(header)], rows):
            cells = [f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row]
            for stream in (sys.stdout, file):
                print("|", " | ".join(cells), "|", file=stream, flush=True)
            found.append(row)
        print(file=file)
    return found[2:]


def panels(count, width=4.0, **options):
    figure = Figure(figsize=(width * count, 3.7), layout="constrained")
    return figure.subplots(1, count, squeeze=False, **options)[0]


def save(axes):
    for ax in axes:
        ax.tick_params(axis="x", which="minor", labelbottom=False)
    axes[0].figure.savefig(stem.with_suffix(".png"), dpi=110)


def slope(x, y):
    """On log-log axes."""
    return float(np.polyfit(np.log(x), np.log(y), 1)[0])
