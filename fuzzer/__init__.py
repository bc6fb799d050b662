"""A coverage-guided fuzzer for C and C++."""

__version__ = "0.1.0"
