"""Smooth functions on a box. Everything downstream sees only a `Field`."""
