"""The rewrites that make a graph canonical, one to a file."""
