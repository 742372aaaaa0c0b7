"""Compiling with Numba. All use of LLVM and of Numba's private parts is in this package."""
