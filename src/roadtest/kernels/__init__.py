"""The one numba decorator, and the kernels that have several users."""
