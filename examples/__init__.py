"""Runnable examples, each as `python -m examples.NAME`. `make demo` runs `flights`."""
