"""A long run of the model-based test in lab/model, which looks for false successes."""

import argparse
import sys
from pathlib import Path

from bench.measure import table
from lab.model.clients import Clients
from lab.model.machine import Options, explore
from lab.model.rules import RULES
from lab.model.stacks import explore_stacks
from lab.server import running_gitea

DEFAULTS = Options(seed=1, calls=300)


def run(options: Options = DEFAULTS, checkout: Path | None = None) -> bool:
    """Run both state machines. Return whether they found no violation."""
    return all([run_tools(options, checkout), run_stacks(options._replace(calls=options.calls // 5), checkout)])


def run_tools(options: Options, checkout: Path | None) -> bool:
    """Print how the calls to every tool ended, and each distinct violation."""
    with running_gitea() as gitea, Clients(gitea, gitea.home, checkout) as clients:
        findings = explore(clients, options)
    print(f"{findings.calls} calls on {gitea}, with the seed {options.seed}.\n")
    rows = [
        (tool, codes["success"], ", ".join(f"{count} {code}" for code, count in codes.items() if code != "success"))
        for tool, codes in sorted(findings.codes.items())
    ]
    table(["Tool", "Successes", "Errors"], rows)
    print(f"Distinct violations: {len(findings.reports)}", *findings.reports, sep="\n\n")
    return not findings.reports


def run_stacks(options: Options, checkout: Path | None) -> bool:
    """Print what came of the merges of stacks, and each violation."""
    with running_gitea() as gitea, Clients(gitea, gitea.home, checkout) as clients:
        found = explore_stacks(clients, options)
    print(f"\nStacks on {gitea}, with the seed {options.seed}.\n")
    table(["", "Count"], sorted(found.counts.items()))
    print(f"Violations: {len(found.reports)}", *found.reports, sep="\n\n")
    return not found.reports


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.model", description=__doc__)
    parser.add_argument("--seed", type=int, default=DEFAULTS.seed)
    parser.add_argument("--calls", type=int, default=DEFAULTS.calls, help="the length of the run")
    parser.add_argument("--only", choices=["tools", "stacks"], help="run one of the two state machines")
    tools = sorted({rule.tool for rule in RULES})
    parser.add_argument("--tools", nargs="+", default=(), choices=tools, metavar="TOOL", help="call only these")
    parser.add_argument("--checkout", type=Path, help="test the server in this checkout, over stdio")
    parser.add_argument("--verbose", action="store_true", help="print every step")
    given = parser.parse_args()
    if given.checkout and not (given.checkout / "src" / "gitea_mcp_py").is_dir():
        parser.error(f"{given.checkout} is no checkout of this project")
    options = Options(given.seed, given.calls, given.tools, print if given.verbose else None)
    chosen = {"tools": run_tools, "stacks": run_stacks}.get(given.only, run)
    return 0 if chosen(options, given.checkout) else 1


if __name__ == "__main__":
    sys.exit(main())
