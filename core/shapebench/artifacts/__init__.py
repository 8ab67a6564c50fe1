"""Building artifacts in workers, and keeping them."""
