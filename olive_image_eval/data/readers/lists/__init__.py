"""Reads lists of images. Each file format gives rows, and `listing.py` turns the rows into a source."""
