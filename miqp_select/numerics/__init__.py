"""Compiling, vectors and dense algebra. Kernels see arrays and scalars, and allocate nothing."""
