"""The highest rate within a limit: predicted by simulation, and confirmed under real arrivals."""
