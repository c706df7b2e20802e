"""Lists of images: each format gives rows, and `listing.py` makes a source of them."""
