"""Loads, a file each: the turns that a row takes, and the requests that run them in a worker."""
