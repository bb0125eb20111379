"""A 1,000-draw Bradley-Terry bootstrap of 100,000 battles among 50 systems, beside evalica.

    python benchmarks/bradley_terry.py              # evalica needs about 9 GB
    python benchmarks/bradley_terry.py --no-peer

Each runs in a process of its own, and the time leaves out imports and making the data. evalica resamples
battles; voirdire resamples items, and is timed with one battle an item and with ten.
"""

import argparse
import json
import resource
import subprocess
import sys
import time

import numpy as np

BATTLES, SYSTEMS, DRAWS = 100_000, 50, 1000


def battles():
    """Two systems and a's share of the win: 1, 0, or a half for the tenth that are ties."""
    rng = np.random.default_rng(0)
    strengths = rng.normal(size=SYSTEMS)
    a = rng.integers(SYSTEMS, size=BATTLES)
    b = (a + rng.integers(1, SYSTEMS, BATTLES)) % SYSTEMS
    won = rng.logistic(size=BATTLES) < strengths[a] - strengths[b]
    return a, b, np.where(rng.random(BATTLES) < 0.1, 0.5, won)


def ours(per_item):
    from voirdire.stats.ranking import Battles, BradleyTerry

    a, b, won = battles()

    def run():
        item = np.arange(BATTLES) // per_item
        model = BradleyTerry(Battles(item, a, b, won, np.ones(BATTLES), SYSTEMS, BATTLES // per_item))
        return model.strengths, model.draws(0, DRAWS)

    return run


def peer():
    import evalica

    a, b, won = battles()
    winners = [{1: evalica.Winner.X, 0: evalica.Winner.Y, 0.5: evalica.Winner.Draw}[share] for share in won]

    def run():
        result = evalica.bootstrap(
            evalica.bradley_terry,
            a.tolist(),
            b.tolist(),
            winners,
            n_resamples=DRAWS,
            bootstrap_method="percentile",
            random_state=0,
        )
        point = np.log(result.result.scores.sort_index().to_numpy())
        draws = np.log(result.distribution.sort_index(axis=1).to_numpy())
        return point - point.mean(), draws - draws.mean(axis=1, keepdims=True)

    return run


RUNS = {
    "voirdire, 100,000 items": lambda: ours(1),
    "voirdire, 10,000 items": lambda: ours(10),
    "evalica": peer,
}


def measure(name):
    run = RUNS[name]()
    wall, cpu = time.perf_counter(), time.process_time()
    strengths, draws = run()
    return {
        "wall": time.perf_counter() - wall,
        "cpu": time.process_time() - cpu,
        "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "strengths": strengths.tolist(),
        "error": draws.std(axis=0).mean(),
    }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--no-peer", action="store_true", help="leave evalica out")
    parser.add_argument("--one", choices=RUNS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one:
        print(json.dumps(measure(arguments.one)))
        return
    results = {}
    for name in list(RUNS)[: -1 if arguments.no_peer else None]:
        results[name] = found = json.loads(subprocess.check_output([sys.executable, __file__, "--one", name]))
        print(
            f"{name:24} {found['wall']:6.2f} s  {found['cpu']:6.2f} s of CPU  {found['megabytes']:6,.0f} MB  "
            f"mean standard error {found['error']:.4f}",
            flush=True,
        )
    if theirs := results.pop("evalica", None):
        for name, found in results.items():
            gap = np.abs(np.subtract(found["strengths"], theirs["strengths"])).max()
            print(
                f"{name}: {theirs['wall'] / found['wall']:.0f} times as fast "
                f"({theirs['cpu'] / found['cpu']:.0f} by CPU); "
                f"strengths differ by at most {gap:.1e}"
            )


if __name__ == "__main__":
    main()
