"""From a decoder to the rows of `generate`."""
