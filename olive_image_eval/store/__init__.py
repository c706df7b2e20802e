"""The output folder of a run: its records, the files that belong to it, and the formats of earlier releases."""
