"""Kernels as machine code. Only this folder imports Numba, and only once some work is worth that."""
