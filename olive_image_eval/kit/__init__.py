"""The device kit: preprocessed inputs, and a script that runs a model on them with NumPy and ONNX Runtime alone."""
