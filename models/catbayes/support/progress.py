"""Say how far a long job has come: as a bar on a terminal, and as a line now and then in a log or a notebook."""

import time

from tqdm import tqdm

from catbayes.errors import tell

SECONDS_BETWEEN_LINES = 30.0


class Progress:
    """Call it with the steps that were just taken."""

    def __init__(self, name: str = "", shown: bool | int = False, unit: str = "iterations") -> None:
        """A number for `shown` gives the bar's line."""
        self.name, self.shown, self.unit, self.phase, self.count = name, shown is not False, unit, "starting", 0
        line = None if isinstance(shown, bool) else shown
        self._bar = tqdm(bar_format="{desc}", disable=None if self.shown else True, position=line, leave=False)
        self._started = self._told = time.monotonic()
        self._drawn = 0.0
        self._expected, self._since = 0, (self._started, 0)

    def begin(self, phase: str) -> None:
        self.phase, self._expected, self._since = phase, 0, (time.monotonic(), self.count)

    def expect(self, more: float) -> None:
        self._expected = self.count + int(more)

    def __str__(self) -> str:
        now, (then, counted) = time.monotonic(), self._since
        text = f"{self.name}: {self.phase}, {self.count:,} {self.unit} in {tqdm.format_interval(now - self._started)}"
        if counted < self.count < self._expected:
            left = (now - then) / (self.count - counted) * (self._expected - self.count)
            text += f", about {tqdm.format_interval(left)} left"
        return text

    def __call__(self, steps: int = 0) -> None:
        self.count, now = self.count + steps, time.monotonic()
        if not self._bar.disable and now > self._drawn + 0.2:
            self._drawn = now
            self._bar.set_description_str(str(self))
        elif self._bar.disable and self.shown and now > self._told + SECONDS_BETWEEN_LINES:
            self._told = now
            tell(str(self))

    def close(self) -> None:
        self._bar.close()
