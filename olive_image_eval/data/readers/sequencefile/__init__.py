"""BigDL images in Hadoop SequenceFiles."""
