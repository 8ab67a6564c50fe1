"""The formats that results are exported in, a file each. Names from a model stay text in all."""
