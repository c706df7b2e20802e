"""The statistics of the gate: metrics with intervals, and the checks that hold them against limits."""
