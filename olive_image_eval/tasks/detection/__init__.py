"""The task detection: a model finds objects, and gives each a box, a class and a score."""
