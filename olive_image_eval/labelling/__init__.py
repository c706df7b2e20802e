"""`--label-changes`: asks people to label the images on which the models differ, and reads their answers.

The statistics that turn those labels into a verdict are in `tasks/classification/label_changes.py`.
"""
