"""The steps of `suite`."""
