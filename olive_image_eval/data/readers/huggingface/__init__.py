"""What the `datasets` library gives: Hub datasets, its objects, and `save_to_disk` folders."""
