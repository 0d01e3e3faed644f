"""The CPU backend: a kernel that Numba compiles for the host."""
