"""How often the 95% interval of ``effect`` holds the true effect, in simulated studies with confounding."""

import numpy as np

from tests.graphs.confounding import LABELS, MEASUREMENTS, covered

SLOW = "labels with empty cells"  # It needs chains.


def share(designs, rows, studies, learned=False):
    hits = np.array([covered(x.intervals(rows, studies, learned, 10_000 * at)) for at, x in enumerate(designs)])
    error = (hits.mean() * (1 - hits.mean()) / hits.size) ** 0.5
    return f"{hits.mean():.1%} of {hits.size:,} studies (standard error {error:.1%})"


def coverage():
    labels, measurements = [x for name, x in LABELS.items() if name != SLOW], list(MEASUREMENTS.values())
    for name, designs, rows, studies, learned in [
        ("labels", labels, 500, 200, False),
        ("labels", labels, 20_000, 100, False),
        ("labels", labels, 2000, 100, True),
        ("measurements", measurements, 500, 80, False),
        ("measurements", measurements, 3000, 50, False),
        ("measurements", measurements, 20_000, 40, False),
        ("measurements", measurements, 2000, 40, True),
    ]:
        measure = (
            f"Confounded by {name}: {len(designs)} designs, {rows:,} rows, {'learned' if learned else 'given'} edges"
        )
        yield measure, "93-97%", share(designs, rows, studies, learned)


if __name__ == "__main__":  # Each design alone, which is too slow for the usual run.
    for name, design in (LABELS | MEASUREMENTS).items():
        print(f"{name}, 1,000 rows: {share([design], 1000, 100 if name == SLOW else 500)}", flush=True)
