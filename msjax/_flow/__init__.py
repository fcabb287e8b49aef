"""Gradient flows in a box: one step, one loop, shared trails, and derivatives of their ends."""
