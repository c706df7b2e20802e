"""The task multilabel: the answer is the set of labels whose probabilities are above a threshold."""
