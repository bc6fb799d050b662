"""Running the tests on 64-bit ARM under QEMU: `make test-arm`."""
