"""Apache TVM by itself, through its public API alone, so that other versions of it may serve."""
