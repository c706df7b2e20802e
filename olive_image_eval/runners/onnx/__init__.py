"""ONNX Runtime: sessions, providers, placement and timing."""
