"""Sums over pairs. A Gaussian sum goes by tiles, by grid, or for many sets of weights."""
