"""Draws the pictures of the manual's worked examples, from a folder that holds their CSV files."""

import sys
from pathlib import Path

import jax
import matplotlib.pyplot as plt
import pandas as pd

import msjax

folder = Path(sys.argv[1])

oils = msjax.mode_clustering(pd.read_csv(folder / "olive_oil.csv").select_dtypes("number"))
figure, (left, right) = plt.subplots(1, 2, figsize=(12.5, 4.6), layout="constrained")
msjax.plot.heatmap(oils, left)
msjax.plot.bandwidths(oils, right)
figure.savefig("populations.png", dpi=80)

people = [pd.read_csv(folder / f"gvhd_{who}.csv").assign(person=who) for who in ("control", "pos")]
groups = msjax.compare_groups(pd.concat(people), "person", key=jax.random.key(0))
msjax.plot.comparison(groups).figure.savefig("groups.png", dpi=80)

mixes = pd.read_csv(folder / "concrete.csv")
strength = mixes.pop("CompressiveStrength")
regression = msjax.morse_smale_regression(mixes, strength)
msjax.plot.regression(regression).figure.savefig("response.png", dpi=85)
