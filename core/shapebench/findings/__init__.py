"""Failures, warnings and notes: a type for each, whose fields are what was seen.

Stages return these, and only this package words them. A type's name and fields are in the JSON.
"""
