"""Reads and checks arguments."""
