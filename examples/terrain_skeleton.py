"""Find the ridge lines and valleys of matplotlib's sample terrain, and draw skeleton.png."""

from matplotlib import cbook
from scipy import ndimage

import msjax

metres = cbook.get_sample_data("jacksboro_fault_dem.npz")["elevation"].astype(float)
terrain = msjax.grid_field(ndimage.gaussian_filter(metres, 4))
ms = msjax.morse_smale(terrain, persistence=0.1)  # A peak must rise a tenth of the relief.
print(ms)

ax = msjax.plot.skeleton(msjax.skeleton(ms, "descending"), columns=(1, 0))
msjax.plot.skeleton(msjax.skeleton(ms, "ascending"), ax, columns=(1, 0))
ax.set(xlabel="column", ylabel="row", aspect="equal")
ax.invert_yaxis()
ax.figure.savefig("skeleton.png", dpi=110)
