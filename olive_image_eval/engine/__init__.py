"""The run: from models and a source to records."""
