"""Kernels, Cholesky factors, target encodings and JIT decorators."""
