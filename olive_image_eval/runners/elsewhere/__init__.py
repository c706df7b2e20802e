"""Outputs that a model gave on another machine or in another runtime."""
