"""A t-digest's answers against the observations themselves."""

import bisect
import math
import statistics
from collections.abc import Iterable, Sequence

ESTIMATES = ("QUANTILE", "CDF", "RANK", "REVRANK", "BYRANK", "BYREVRANK", "TRIMMED_MEAN")


class Truth:
    def __init__(self, observations: Iterable[float]) -> None:
        self.values = sorted(observations)

    def positions(self, value: float) -> tuple[int, int]:
        """How many observations are below the value, and how many are not above it."""
        return bisect.bisect_left(self.values, value), bisect.bisect_right(self.values, value)

    def errors(
        self, command: str, arguments: Sequence[float], reply: Sequence[float]
    ) -> list[float]:
        """How far each answer of `TDIGEST.command` is off in rank, as a share of all."""
        if command == "TRIMMED_MEAN":
            return [self._trimmed_mean_error(arguments[0], arguments[1], reply[0])]
        pairs = zip(arguments, reply, strict=True)
        return [self._error(command, *pair) / len(self.values) for pair in pairs]

    def _error(self, command: str, argument: float, answer: float) -> float:
        count = len(self.values)
        if math.isnan(answer):
            return math.inf
        if command in ("CDF", "RANK", "REVRANK"):
            position = {"CDF": answer * count, "RANK": answer, "REVRANK": count - answer}[command]
            return abs(min(max(position, 0), count) - sum(self.positions(argument)) / 2)
        if command == "QUANTILE":
            position = argument * count
        else:
            position = argument + 0.5 if command == "BYRANK" else count - argument - 0.5
        first, last = self.positions(answer)
        return max(first - min(max(position, 0), count), min(max(position, 0), count) - last, 0)

    def _trimmed_mean_error(self, low: float, high: float, answer: float) -> float:
        """The least shift of both cuts at which the true means enclose the answer."""
        count = len(self.values)
        start, end = math.floor(low * count), math.ceil(high * count)
        for shift in range(count):
            below = statistics.fmean(self.values[max(start - shift, 0) : max(end - shift, 1)])
            above = statistics.fmean(self.values[min(start + shift, count - 1) : end + shift])
            if below <= answer <= above or math.isclose(answer, below):
                return shift / count
        return math.inf
