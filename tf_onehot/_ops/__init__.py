"""One module for each op, and the stock pieces that they share."""
