"""Resizing that reproduces the pixels of another library, with one module for each library."""
