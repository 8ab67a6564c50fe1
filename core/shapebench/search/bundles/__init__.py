"""Choosing the static clones of a bundle."""
