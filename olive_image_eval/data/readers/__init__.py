"""One reader for each format. `formats.py` says which takes a path, and `base.py` what a reader is."""
