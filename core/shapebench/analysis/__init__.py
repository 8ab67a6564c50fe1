"""Pure functions from samples to figures, verdicts and findings."""
