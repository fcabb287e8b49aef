"""Weighted sums of unit Gaussians, with their moments: by tiles, by grid, and the choice."""
