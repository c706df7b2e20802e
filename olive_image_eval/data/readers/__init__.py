"""One reader for each format of data. `formats.py` lists them, and chooses the one for a path."""
