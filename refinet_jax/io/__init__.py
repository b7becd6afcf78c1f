"""File formats, one family a file. Arrays in and out."""
