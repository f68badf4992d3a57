"""The losses, before Keras reduces them."""
