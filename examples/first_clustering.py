"""Cluster a generated sample, print its modes, and draw it in clusters.png."""

import jax
import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

import msjax

data = msjax.datasets.bent_mixture(jax.random.key(4), 50_000).data
clustering = msjax.mode_clustering(data)
print(clustering)

figure = Figure(figsize=(7, 5), layout="constrained")
axes = figure.subplots()
axes.scatter(
    *data.T, s=2, linewidths=0, color=colormaps["tab10"](clustering.labels % 10), alpha=0.6
)
boundary = msjax.boundary(clustering)
for curve in np.unique(boundary.curves):
    axes.plot(*boundary.points[boundary.curves == curve].T, color="0.2", linewidth=1)
axes.plot(*clustering.modes.T, "^", color="black", markerfacecolor="white", label="modes")
axes.plot(*msjax.saddles(clustering).points.T, "x", color="black", label="saddles")
axes.set(title=f"{len(data):,} points in {clustering.count} mode clusters", aspect="equal")
axes.margins(0)
figure.legend(loc="outside lower center", ncols=2, frameon=False)
figure.savefig("clusters.png", dpi=130)
print("Saved clusters.png")
