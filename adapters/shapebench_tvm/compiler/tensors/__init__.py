"""What a model computes, as strided views of nodes. Nothing is compiled until all is known."""
