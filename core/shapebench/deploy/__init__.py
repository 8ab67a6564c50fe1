"""Running an artifact. Needs only the standard library and NumPy."""
