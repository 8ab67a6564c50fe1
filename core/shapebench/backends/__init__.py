"""Finding backends, and what the core knows of the reference runtime."""
