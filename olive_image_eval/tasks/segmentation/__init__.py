"""The task segmentation: a model that gives each pixel a class."""
