"""Keeping a forked child from freeing what belongs to its parent's threads."""

import ctypes


def never_free(thing: object) -> None:
    """Its destructor would wait for threads that are gone. It never runs, not even at exit."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))
