"""Timers, memory meters, inputs and tables."""

import os
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import pandas as pd
from anndata import AnnData

import hashdx as hd

DATA = Path(os.environ["HASHDX_DATA"]) if "HASHDX_DATA" in os.environ else None
Row = dict[str, object]


def real_pool(name: str) -> AnnData:
    """Read a real pool with its truth."""
    adata = hd.io.read_hashtags(DATA / "hashing" / name / "counts.csv.gz")
    adata.obs = pd.read_csv(DATA / "hashing" / name / "truth.csv.gz", index_col=0)
    return adata


def seconds(job: Callable[[], object], repeats: int = 3) -> float:
    """Give the best of several runs, so that the first one warms up."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def megabytes(job: Callable[[], object]) -> float:
    """Give the most memory that a job holds beyond what was there before."""
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def process(*arguments: object, repeats: int = 3, env: dict[str, str] | None = None) -> tuple[float, float]:
    """Run Python afresh, and give its best time and its peak resident megabytes."""
    # A child's peak starts at its parent's, so a small process stands in between.
    launcher = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", launcher, sys.executable, *map(str, arguments)]
    runs = [subprocess.check_output(command, env=os.environ | (env or {})).split() for _ in range(repeats)]
    return min(float(run[0]) for run in runs), int(runs[-1][1]) / (1e6 if sys.platform == "darwin" else 1e3)


def print_table(rows: list[Row]) -> None:
    """Print rows as Markdown."""
    if not rows:
        print("Skipped: HASHDX_DATA is not set.")
        return
    columns = list(dict.fromkeys(name for row in rows for name in row))

    def text(value: object) -> str:
        if not isinstance(value, float):
            return str(value)
        return (
            f"{value:,.0f}"
            if value >= 100
            else f"{value:.1f}"
            if value >= 10
            else f"{value:.{2 if value >= 1 else 3}f}"
        )

    for line in (columns, ["---"] * len(columns), *([text(row.get(name, "")) for name in columns] for row in rows)):
        print("|", " | ".join(line), "|", flush=True)
