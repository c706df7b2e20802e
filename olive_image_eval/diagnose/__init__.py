"""Finds the layers of a quantized model that lost the accuracy, and searches for settings that repair it."""
