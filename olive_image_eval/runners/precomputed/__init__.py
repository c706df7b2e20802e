"""Precomputed outputs: what a model answered on another machine or in another runtime, read from files."""
