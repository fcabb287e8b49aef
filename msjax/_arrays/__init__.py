"""What lets one algorithm serve both direct and traced calls.

Arithmetic over pairs and steps runs in compiled JAX programs of fixed shape. The
bookkeeping between them is written once, against `namespace(...)`. A direct call
runs it on float64 host arrays of the exact size, which compiles nothing. A traced
call runs the same lines on padded JAX arrays.
"""
