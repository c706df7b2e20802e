"""The search behind `tune` and `repair`, which finds a quantization that passes the gate."""
