"""The statistical methods that stand on the complex."""
