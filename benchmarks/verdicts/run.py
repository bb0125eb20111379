"""Audit each set-up over many seeds, and print how often the audit is wrong.

python -m benchmarks.verdicts.run [NAME...] [--seeds 100] [--workers 2] [--show]
"""

import argparse
import os
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context

# Workers fill the cores, and small frames are quicker on one thread.
os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1"))

from benchmarks.verdicts.toolkit import SETUPS

for module in ("sound", "useless", "held_out"):
    import_module(f"benchmarks.verdicts.{module}")


def measure(index: int, seeds: range, show: bool) -> str:
    setup, right, start = SETUPS[index], 0, time.process_time()
    failed: Counter[str] = Counter()
    for seed in seeds:
        report = setup.audit(seed)
        right += setup.is_right(report)
        failed.update({finding.check for finding in report.findings if finding.status == "fail"})
        if show:
            print(*(f"  {f.status} {f.check}: {f.summary} {f.notes}" for f in report.findings), sep="\n")
    kind = f"{'useless' if setup.faults else 'sound'}{', held out' * setup.held_out}"
    fails = ", ".join(f"{check} {count}" for check, count in failed.most_common())
    seconds = (time.process_time() - start) / len(seeds)
    return f"{setup.name:40}{kind:19}right in {right:3} of {len(seeds)}  {seconds:.1f} s  fails: {fails}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", help="set-ups, or sound, useless or held_out; all by default")
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--show", action="store_true", help="print every finding")
    given = parser.parse_args()
    chosen = [
        index
        for index, setup in enumerate(SETUPS)
        if not given.names or {setup.name, setup.build.__module__.rpartition(".")[2]} & set(given.names)
    ]
    seeds = range(given.first_seed, given.first_seed + given.seeds)
    with ProcessPoolExecutor(given.workers, get_context("spawn")) as pool:
        for line in pool.map(measure, chosen, [seeds] * len(chosen), [given.show] * len(chosen)):
            print(line, flush=True)
