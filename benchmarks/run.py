"""Every benchmark, product and peers side by side. It prints Markdown.

    uv run --all-extras --group peers python benchmarks/run.py DATA [SUITE…]

docs/benchmarks.md says what DATA holds, and which models must be installed.
"""

import argparse
import sys
from importlib import import_module
from pathlib import Path
from time import perf_counter

sys.path.append(str(Path(__file__).resolve().parent.parent))  # For `training`.

MODULES = """everyday developers degraded photos library page serving speed
large_galleries recognition
galleries nmf masked_nmf bilateral scores scale gpu""".split()

if __name__ == "__main__":
    modules = map(import_module, MODULES)
    suites = {suite.__name__: suite for module in modules for suite in module.SUITES}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("suites", nargs="*", help=f"any of: {', '.join(suites)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(suites):
        parser.error(f"no such suite: {', '.join(unknown)}")
    for name in arguments.suites or suites:
        started = perf_counter()
        suites[name](arguments.data)
        print(f"{name} took {perf_counter() - started:.0f} s.", file=sys.stderr)
