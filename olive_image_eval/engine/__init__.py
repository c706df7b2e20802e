"""Plans a run and scores it, from models and images to records."""
