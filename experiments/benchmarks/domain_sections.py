"""Domains and arrays."""

from functools import partial
from importlib.util import find_spec

from matplotlib import cbook
from measure import header, in_new_process, row, sample, timed
from scipy import ndimage

import msjax

DOMAINS = {
    "none": None,
    "walls": msjax.Box([-171, -81], [171, 81]),
    "cylinder": msjax.Box([-180, -90], [180, 90], [True, False]),
    "torus": msjax.Box([-180, -90], [180, 90], True),
    "sphere": msjax.Sphere(),
}
CUBE = """
import numpy as np, msjax
from scipy import ndimage
values = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((256,) * 3, "f4"), 12)
result = int(msjax.morse_smale(msjax.grid_field(values)).max_count)
"""


def domains(_):
    """The default clustering of one sample in the plane, stretched to fill the globe."""
    header("rows", *DOMAINS)
    for n in (5000, 200_000):
        x = sample(n, 2)
        x = (x - x.mean(0)) / abs(x - x.mean(0)).max(0) * [170, 80]
        calls = (partial(msjax.mode_clustering, x, domain=domain) for domain in DOMAINS.values())
        row(f"{n:,}", *(timed(call)[1] for call in calls))


def arrays(_):
    metres = cbook.get_sample_data("jacksboro_fault_dem.npz")["elevation"].astype(float)
    values = ndimage.gaussian_filter(metres, 4)
    header("job", "first call, s", "later calls, s")
    row("the terrain's complex", *timed(lambda: msjax.morse_smale(msjax.grid_field(values)))[:2])
    if find_spec("skimage"):
        from skimage.segmentation import watershed

        row(
            "scikit-image's two watersheds",
            *timed(lambda: [watershed(values), watershed(-values)])[:2],
        )
    seconds, peak, maxima = in_new_process(CUBE)
    row(f"256³, with its smoothing: {maxima} maxima, {peak:.2g} GiB", seconds, "")


SECTIONS = domains, arrays
