"""Timing rows side by side, and what may be concluded from the times."""
