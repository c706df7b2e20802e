"""MXNet RecordIO, and the .idx and .lst files beside it."""
