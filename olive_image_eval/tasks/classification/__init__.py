"""The task classification: each image has one class, and the answer is the class with the highest score."""
