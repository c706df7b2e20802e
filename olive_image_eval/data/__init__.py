"""Reads the images and labels that `--data` names.

`open.py` picks one of the `readers/`, which returns a `Source`. `labels/` maps its labels to the model's outputs, and
`selection.py` chooses the images. The readers share `table.py`, which splits text into rows, `columns.py`, which finds
the column of labels, and `entries.py`, which parses that column's cells.
"""
