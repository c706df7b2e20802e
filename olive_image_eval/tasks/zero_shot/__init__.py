"""The task zero-shot: the answer is the class whose text has the most similar features, as in CLIP and SigLIP."""
