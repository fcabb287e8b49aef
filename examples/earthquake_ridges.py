"""Find the trenches that the Fiji earthquakes trace, across the date line, and draw ridges.png.

    python examples/earthquake_ridges.py quakes.csv

The file is R's `quakes`, from the Harvard PRIM-H project: `write.csv(quakes, "quakes.csv")`.
"""

import sys

import numpy as np
import pandas as pd

import msjax

quakes = pd.read_csv(sys.argv[1])[["long", "lat"]]
density = msjax.kde(quakes, 1.0, domain=msjax.Sphere())  # One degree of arc is 111 km.
found = msjax.ridges(density)
print(found)

near = np.hypot(*((found.points - quakes.to_numpy()) * [np.cos(np.radians(20)), 1]).T) < 0.5
print(f"{(near & found.converged).mean():.0%} of the earthquakes lie within 55 km of a ridge.")
ax = msjax.plot.ridges(found)
ax.scatter(quakes["long"], quakes["lat"], s=2, color="0.15", linewidths=0)
ax.figure.savefig("ridges.png", dpi=110)
