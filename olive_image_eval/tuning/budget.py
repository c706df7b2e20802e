"""The time budget of `tune`."""

import time
from dataclasses import dataclass


@dataclass
class Budget:
    """Keeps track of the time that is left. A step cannot be cut short, so none begins unless it should end in time."""

    end: float
    """The moment at which the time is up, on the clock of `time.monotonic`."""
    ran_out: bool = False
    """Some step was left out for lack of time."""

    def after(self, share: float, kept_back: float) -> float:
        """Return the moment at which this share of the remaining time is spent, not counting `kept_back` seconds."""
        now = time.monotonic()
        return now + share * (self.end - kept_back - now)

    def allows(self, seconds: float, deadline: float) -> bool:
        """Return whether a step of this many seconds would end by the deadline. If not, note that time ran out."""
        fits = time.monotonic() + seconds <= deadline
        self.ran_out |= not fits
        return fits
