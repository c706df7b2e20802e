"""The kinds of model: ONNX files, callables, precomputed outputs and stored runs. `base.py` is their contract."""
