"""Telling throttled clocks from clocks that are always capped."""

from collections.abc import Mapping

from farm.devices.adb.readings import Clock


class UsualClocks:
    """The highest limit that each cluster is known to have, which only a throttled one is below.

    Many phones never allow their top speed, and fixed performance mode lowers it. So with nothing
    known, a cap is taken as usual once it has stood for `settle_s` on a cool phone.
    """

    def __init__(self, known_khz: Mapping[str, int], settle_s: float) -> None:
        self.khz = dict(known_khz)
        self._settle_s = settle_s
        self._standing: tuple[Mapping[str, Clock], float] | None = None

    def drop(self, clocks: Mapping[str, Clock], cool: bool, now_s: float) -> float | None:
        """Learn from a reading, and give the largest share of its usual that a cluster lacks."""
        if not cool:
            self._standing = None
        elif not self._standing or self._standing[0] != clocks:
            self._standing = (clocks, now_s)
        settled = self._standing is not None and now_s - self._standing[1] >= self._settle_s
        for name, clock in clocks.items():
            if name in self.khz or settled or clock.limit_khz >= clock.top_khz:
                self.khz[name] = max(self.khz.get(name, 0), min(clock.limit_khz, clock.top_khz))
        drops = (1 - c.limit_khz / self.khz.get(name, c.top_khz) for name, c in clocks.items())
        return max(0.0, *drops) if clocks else None
