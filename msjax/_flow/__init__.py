"""Gradient flows in a domain: one step, one loop, shared trails, and derivatives of their ends."""
