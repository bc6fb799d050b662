"""Measures pyfuzz beside libFuzzer and AFL++. Run `python -m benchmarks --help`."""
