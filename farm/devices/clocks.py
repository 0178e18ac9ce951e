"""Telling throttled clocks from clocks that are always capped."""

from collections.abc import Mapping


class UsualClocks:
    """The highest limit that each cluster is known to have, which only a throttled one is below.

    Many phones never allow their top speed, and fixed performance mode lowers it. So with nothing
    known, a cap is taken as usual once it has stood for `settle_s` on a cool phone.
    """

    def __init__(self, known_khz: Mapping[str, int], settle_s: float) -> None:
        self.khz = dict(known_khz)
        self._settle_s = settle_s
        self._since: dict[str, tuple[int, float]] = {}  # each cluster's limit, and when it began

    def learn(self, cluster: str, top_khz: int, limit_khz: int, cool: bool, now_s: float) -> int:
        """Take a reading into account, and return the cluster's usual limit."""
        earlier_khz, since_s = self._since.pop(cluster, (None, now_s))
        if earlier_khz != limit_khz:
            since_s = now_s
        if cool:
            self._since[cluster] = (limit_khz, since_s)
        settled = cool and now_s - since_s >= self._settle_s
        if cluster in self.khz or settled or limit_khz >= top_khz:
            self.khz[cluster] = max(self.khz.get(cluster, 0), min(limit_khz, top_khz))
        return self.khz.get(cluster, top_khz)
