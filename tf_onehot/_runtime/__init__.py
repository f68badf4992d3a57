"""The library, and how a call reaches it."""
