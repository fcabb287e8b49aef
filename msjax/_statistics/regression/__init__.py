"""Morse-Smale regression: candidate cells, their joining, the choice among them, and its errors."""
