"""Rewrites each graph as it is traced, so that no runtime writes an encoding for a product."""
