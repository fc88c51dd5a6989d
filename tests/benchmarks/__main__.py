"""Measure a2a_core beside its peers: `python -m tests.benchmarks`. It needs Linux, git and wrk."""

import argparse
import shutil
import sys
from collections import defaultdict
from statistics import median

from .measures import MEASURES

# A label, the figure above the line, and the figure below it.
RATIOS = [
    ("send: ours / floor", ("send", "ours"), ("send", "floor")),
    ("send: fasta2a / ours", ("send", "fasta2a"), ("send", "ours")),
    ("five arguments: typed / untyped", ("typed call", "ours"), ("untyped call", "ours")),
    ("the same in FastAPI", ("typed call", "fastapi"), ("untyped call", "fastapi")),
    ("five arguments: ours / FastAPI", ("typed call", "ours"), ("typed call", "fastapi")),
    ("chunk at 100,000 / at 10,000", ("100000 chunks", "ours"), ("10000 chunks", "ours")),
    ("a skill among 1,000 / 100", ("register", 1000), ("register", 100)),
    ("a turn among 99,000 tasks / none", ("turn", 99_000), ("turn", 0)),
    ("sends on SQLite: ours / sdk", ("sqlite sends", "ours"), ("sqlite sends", "sdk")),
    ("SQLite chunk at 10,000 / at 1,000", ("sqlite 10000 chunks", "ours"), ("sqlite 1000 chunks", "ours")),
    ("SQLite get among 100,000 / 10,000", ("get among 100000", "ours"), ("get among 10000", "ours")),
]
PEERS = ("sdk", "official", "fastmcp")
OURS = ("ours", "sync_client", "async_client")
ONE_ROUND = ("task_memory", "subscribers", "stored_tasks")  # slow, and nothing in them competes for time with a peer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rounds", type=int, default=5)
parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
arguments = parser.parse_args()
if not shutil.which("wrk"):
    sys.exit("The benchmark needs wrk: apt-get install wrk")

rounds = defaultdict(list)
for number in range(arguments.rounds):
    for name in (name for name in arguments.only if number == 0 or name not in ONE_ROUND):
        print(f"Round {number + 1}: {name}", file=sys.stderr, flush=True)
        for key, value in MEASURES[name](reversed if number % 2 else list).items():
            rounds[key].append(value)

print("\nMedians, with the range. The docstrings in measures.py give the units.")
for (figure, name), values in rounds.items():
    print(f"{figure:32}{name!s:14}{median(values):10.1f}   ({min(values):.1f} to {max(values):.1f})")
print()
against_peers = [
    (f"{figure}: {peer} / {name}", (figure, peer), (figure, name))
    for figure, name in rounds
    for peer in PEERS
    if name in OURS and figure != "sqlite sends"
]
for label, above, below in against_peers + RATIOS:
    if above in rounds and below in rounds:
        # Round by round, because the machine's speed drifts.
        values = [upper / lower for upper, lower in zip(rounds[above], rounds[below], strict=True)]
        print(f"{label:56}{median(values):8.2f}   ({min(values):.2f} to {max(values):.2f})")
