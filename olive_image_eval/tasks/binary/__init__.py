"""The task binary: the answer is class 1 where its probability is above a threshold, and otherwise class 0."""
