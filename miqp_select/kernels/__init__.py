"""All compiled code. Kernels see arrays and scalars only, and allocate nothing."""
