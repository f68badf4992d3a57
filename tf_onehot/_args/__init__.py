"""Reads and checks the arguments that every family takes."""
