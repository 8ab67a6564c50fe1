"""The engine: built rows in, samples out."""
