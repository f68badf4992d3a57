"""The losses before Keras reduces them, and what the metrics count."""
