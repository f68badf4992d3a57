"""Raw columns: reading them, learning from them, and finding their ids."""
