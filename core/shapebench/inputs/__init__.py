"""From what the user typed to shapes, and from shapes to arrays."""
