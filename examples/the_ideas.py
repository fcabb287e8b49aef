"""Draw the flows, clusters, cells and persistence of one density in ideas.png."""

import jax
from matplotlib.figure import Figure

import msjax

data = msjax.datasets.paper_mixture(jax.random.key(3), 1500).data
clustering = msjax.mode_clustering(data, 0.16)
ms = msjax.morse_smale(clustering.field, persistence=0.01)

figure = Figure(figsize=(12, 4.4), layout="constrained")
left, middle, right = figure.subplots(1, 3)
msjax.plot.clusters(clustering, left).set_title("1. Ascent gives clusters")
left.plot(*msjax.flow_lines(clustering.field, data[::40]).T, color="0.15", linewidth=0.7)
msjax.plot.cells(ms, middle).set_title("2. Descent cuts them into cells")
rough = msjax.mode_clustering(data, 0.07, min_size=1)
msjax.plot.persistence(rough, right).set_title("3. Modes of noise are shallow")
figure.savefig("ideas.png", dpi=90)
