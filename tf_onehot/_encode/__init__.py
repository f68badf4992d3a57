"""The encoders, and the way back from an encoding to ids."""
