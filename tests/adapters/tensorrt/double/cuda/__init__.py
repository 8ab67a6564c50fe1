"""A test double of cuda-bindings."""
