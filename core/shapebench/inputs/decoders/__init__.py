"""Models that generate: their files, their wiring and their prompts."""
