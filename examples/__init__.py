"""Runnable examples. `make demo` runs `examples.flights`."""
