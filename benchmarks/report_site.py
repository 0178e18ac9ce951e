"""How long a night takes to update a site, after 100 nights and after 1,000.

python -m benchmarks.report_site

The data is that of `benchmarks.report`, with two phones. Each round writes the last night's report,
the pages of all 60 models and the front page, as the end of a nightly run does.
"""

import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.report import database
from farm.reports import html
from farm.store import Store

PHONES, FEW, MANY, ROUNDS = 2, 100, 1000, 7
MOST_RATIO = 1.2


def updates_s(nights):
    """Gives the time of one update after another."""
    with Store.open(str(database(PHONES, nights))) as store, tempfile.TemporaryDirectory() as out:
        html.write_site(store, Path(out), last=1)
        for _ in range(ROUNDS):
            started = time.perf_counter()
            html.write_run(store, nights, Path(out))
            yield time.perf_counter() - started


def main():
    # The two take turns, so that a change in the machine's speed affects both.
    rounds = list(zip(updates_s(FEW), updates_s(MANY), strict=True))
    few_s, many_s = map(median, zip(*rounds, strict=True))
    print(f"After {FEW:,} nights: {few_s:.2f} s. After {MANY:,}: {many_s:.2f} s.")
    print(f"Ratio of the medians: {many_s / few_s:.2f}")
    sys.exit("The update grows with the past runs." if many_s > MOST_RATIO * few_s else 0)


if __name__ == "__main__":
    main()
