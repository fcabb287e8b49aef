"""Sums over pairs. A Gaussian sum goes by tiles, grid or products, or for many sets of weights."""
