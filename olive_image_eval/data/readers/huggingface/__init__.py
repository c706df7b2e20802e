"""Readers for Hub datasets, for objects of the `datasets` library, and for its `save_to_disk` folders."""
