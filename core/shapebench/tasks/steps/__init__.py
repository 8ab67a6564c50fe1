"""The steps that commands share, on the way from a model to a result."""
