"""How Numba kernels are declared and run, and the array types that they share."""
