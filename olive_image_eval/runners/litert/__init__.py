"""Runs `.tflite` files with LiteRT, which is loaded only when such a file is given."""
