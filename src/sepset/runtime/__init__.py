"""The machine: compiling kernels, vector instructions, threads and memory. Knows nothing of models."""
