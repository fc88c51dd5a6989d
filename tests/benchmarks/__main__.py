"""Measure a2a_core beside its peers: `python -m tests.benchmarks`. It needs Linux, git and wrk."""

import argparse
import shutil
import sys
from collections import defaultdict
from statistics import median

from .chart import draw
from .measures import MEASURES

# A label, the figure above the line, and the figure below it.
RATIOS = [
    ("Send: SDK / ours", ("send", "sdk"), ("send", "ours")),
    ("Send: ours / floor", ("send", "ours"), ("send", "floor")),
    ("Send: fasta2a / ours", ("send", "fasta2a"), ("send", "ours")),
    ("Send, plain def: SDK / ours", ("send", "sdk"), ("plain send", "ours")),
    ("Send, yielding: SDK / ours", ("yielding send", "sdk"), ("yielding send", "ours")),
    ("Five arguments: typed / untyped", ("typed call", "ours"), ("untyped call", "ours")),
    ("The same in FastAPI", ("typed call", "fastapi"), ("untyped call", "fastapi")),
    ("Five arguments: ours / FastAPI", ("typed call", "ours"), ("typed call", "fastapi")),
    ("Get: ours / floor", ("get", "ours"), ("get", "floor")),
    ("Get, older task: ours / floor", ("older get", "ours"), ("older get", "floor")),
    ("Get: SDK / ours", ("get", "sdk"), ("get", "ours")),
    ("1,000 chunks: SDK / ours", ("1000 chunks", "sdk"), ("1000 chunks", "ours")),
    ("Chunk at 100,000 / at 10,000", ("100000 chunks", "ours"), ("10000 chunks", "ours")),
    ("Idle subscriber: SDK / ours", ("subscriber", "sdk"), ("subscriber", "ours")),
    ("Import: SDK / ours", ("import", "sdk"), ("import", "ours")),
    ("Sends on SQLite: ours / SDK", ("sqlite sends", "ours"), ("sqlite sends", "sdk")),
    ("SQLite chunk at 10,000 / at 1,000", ("sqlite 10000 chunks", "ours"), ("sqlite 1000 chunks", "ours")),
    ("SQLite get among 100,000 / 10,000", ("get among 100000", "ours"), ("get among 10000", "ours")),
]
ONE_ROUND = ("subscribers", "stored_tasks")  # slow, and nothing in them competes for time with a peer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rounds", type=int, default=5)
parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
parser.add_argument("--chart", metavar="FILE", help="also draw the ratios against the SDK, as SVG")
arguments = parser.parse_args()
if not shutil.which("wrk"):
    sys.exit("The benchmark needs wrk: apt-get install wrk")

rounds = defaultdict(list)
for number in range(arguments.rounds):
    for name in (name for name in arguments.only if number == 0 or name not in ONE_ROUND):
        print(f"Round {number + 1}: {name}", file=sys.stderr, flush=True)
        for key, value in MEASURES[name](reversed if number % 2 else list).items():
            rounds[key].append(value)

print("\nMedians, with the range. The docstrings in measures.py give the units; task memory is in KiB.")
for (figure, name), values in sorted(rounds.items()):
    print(f"{figure:22}{name:9}{median(values):10.1f}   ({min(values):.1f} to {max(values):.1f})")
print()
ratios = {}
for label, above, below in RATIOS:
    if above in rounds and below in rounds:
        # Round by round, because the machine's speed drifts.
        values = [upper / lower for upper, lower in zip(rounds[above], rounds[below], strict=True)]
        ratios[label] = median(values)
        print(f"{label:36}{ratios[label]:8.2f}   ({min(values):.2f} to {max(values):.2f})")
if arguments.chart:
    draw({label.partition(":")[0]: ratio for label, ratio in ratios.items() if "SDK" in label}, arguments.chart)
