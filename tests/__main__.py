"""`python -m tests` installs pytest and hypothesis and runs the default tests. Other arguments go to pytest.

`python -m tests interop` runs the interoperability tests instead, with real peers, hosts and databases.
`python -m tests peers` runs the peers that are too large for CI, most of them on Node.
"""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from .envs import HOSTS, ROOT, TEST, python_with

PROCESSES = 3
SUITES = {"interop": TEST + HOSTS, "peers": TEST}  # folders that run only by name, and what they need


def pytest(requirements, arguments, **options):
    return subprocess.run([python_with(*requirements), "-m", "pytest", "-q", *arguments], cwd=ROOT, **options)


def run_all_side_by_side():
    python_with(*TEST)
    found = ROOT.glob("tests/**/test_*.py")
    files = sorted(file for file in found if file.relative_to(ROOT).parts[1] not in SUITES)
    print(f"Running {len(files)} test files in {PROCESSES} processes", flush=True)

    def run_share(number):
        done = pytest(TEST, files[number::PROCESSES], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        sys.stdout.buffer.write(done.stdout)
        return done.returncode

    with ThreadPoolExecutor(PROCESSES) as pool:
        return any(list(pool.map(run_share, range(PROCESSES))))


arguments = sys.argv[1:]
if not arguments:
    sys.exit(run_all_side_by_side())
if arguments[0] in SUITES:
    suite, *options = arguments
    sys.exit(pytest(SUITES[suite], [f"tests/{suite}", *options]).returncode)
sys.exit(pytest(TEST, arguments).returncode)
