"""The steps of `specialize`."""
