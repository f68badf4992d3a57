"""The pieces that stock forms share."""
