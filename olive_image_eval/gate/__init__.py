"""From records to a verdict: metrics, paired statistics and the rules of the gate."""
