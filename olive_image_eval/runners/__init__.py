"""What turns a batch of images into named arrays: ONNX Runtime, a Python callable, or outputs stored elsewhere."""
