"""The loop nests, written in TVM's TensorIR: tiling, vectors, threads and fusion."""
