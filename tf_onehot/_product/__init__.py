"""An encoding times a matrix, without the encoding."""
