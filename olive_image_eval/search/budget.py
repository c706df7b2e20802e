"""The time that a search may take."""

import time
from dataclasses import dataclass

from olive_image_eval.options.tune import parse_duration


@dataclass
class Budget:
    """Keeps track of the time that is left. A step cannot be cut short, so none begins unless it should end in time."""

    end: float
    """The moment at which the time is up, on the clock of `time.monotonic`."""
    ran_out: bool = False
    """Some step was left out for lack of time."""

    @classmethod
    def starting_now(cls, duration: str) -> "Budget":
        """Return a budget of a length of time such as `10m`."""
        return cls(time.monotonic() + parse_duration(duration))

    def left(self) -> float:
        """Return the seconds that are left."""
        return self.end - time.monotonic()

    def allows(self, seconds: float) -> bool:
        """Return whether a step of this many seconds would end in time. If not, note that time ran out."""
        fits = seconds <= self.left()
        self.ran_out |= not fits
        return fits
