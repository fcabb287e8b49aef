"""Cluster a generated sample, print its modes, and draw it in clusters.png."""

import jax

import msjax

data = msjax.datasets.bent_mixture(jax.random.key(4), 50_000).data
clustering = msjax.mode_clustering(data)
print(clustering)

axes = msjax.plot.clusters(clustering)
axes.set_title(f"{len(data):,} points in {clustering.count} mode clusters")
axes.figure.savefig("clusters.png", dpi=130)
print("Saved clusters.png")
