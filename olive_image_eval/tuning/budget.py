"""The time that is left. A step cannot be cut short, so none begins unless it should end in time."""

import time
from dataclasses import dataclass


@dataclass
class Budget:
    end: float
    """On the clock of `time.monotonic`."""
    ran_out: bool = False

    def after(self, share: float, kept_back: float) -> float:
        """The moment at which that share is spent of what is left, apart from the seconds `kept_back`."""
        now = time.monotonic()
        return now + share * (self.end - kept_back - now)

    def allows(self, seconds: float, deadline: float) -> bool:
        fits = time.monotonic() + seconds <= deadline
        self.ran_out |= not fits
        return fits
