"""Finds the fastest or smallest quantization that passes the gate."""
