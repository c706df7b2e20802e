"""The task embedding: the output is a vector of features, judged by its direction and by its neighbours."""
