"""Runs the benchmarks and prints Markdown rows: python -m benchmarks [--seed N] [NAME...]"""

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks import daemon, panel, scanning
from benchmarks.commands import commands
from benchmarks.growth import growth
from tests.support.isolation import sitecustomize

if __name__ == "__main__":
    del os.environ[sitecustomize.RUNNER]  # hiding other processes, as the tests do, would be timed too
    every = (*scanning.BENCHMARKS, *daemon.BENCHMARKS, *panel.BENCHMARKS, commands, growth)
    known = {benchmark.__name__: benchmark for benchmark in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(known)} (default: all)")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    for name in args.names or known:
        with tempfile.TemporaryDirectory() as folder:
            for row in known[name](Path(folder), args.seed):
                print(f"| {' | '.join(row)} |", flush=True)
