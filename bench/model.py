"""A long run of the model-based test in lab/model, which looks for false successes."""

import argparse
import sys
from pathlib import Path

from bench.measure import table
from lab.model.clients import Clients
from lab.model.machine import Options, explore
from lab.model.rules import RULES
from lab.server import running_gitea

DEFAULTS = Options(seed=1, calls=300)


def run(options: Options = DEFAULTS, checkout: Path | None = None) -> bool:
    """Print how the calls ended and each distinct violation. Return whether there was none."""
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


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.model", description=__doc__)
    parser.add_argument("--seed", type=int, default=DEFAULTS.seed)
    parser.add_argument("--calls", type=int, default=DEFAULTS.calls, help="the length of the run")
    parser.add_argument("--stacks", action="store_true", help="add stacks, lasting branches and parallel merges")
    tools = sorted({rule.tool for rule in RULES})
    parser.add_argument("--tools", nargs="+", default=(), choices=tools, metavar="TOOL", help="call only these")
    parser.add_argument("--checkout", type=Path, help="test the server in this checkout, over stdio")
    parser.add_argument("--verbose", action="store_true", help="print every step")
    given = parser.parse_args()
    if given.checkout and not (given.checkout / "src" / "gitea_mcp_py").is_dir():
        parser.error(f"{given.checkout} is no checkout of this project")
    options = Options(given.seed, given.calls, given.stacks, given.tools, print if given.verbose else None)
    return 0 if run(options, given.checkout) else 1


if __name__ == "__main__":
    sys.exit(main())
