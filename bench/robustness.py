"""A thousand calls under faults, and ten thousand for memory."""

import itertools

from bench.measure import OURS, table, variables_for, verdict, wired
from lab.faults import run_with_faults
from lab.project import Project
from lab.server import running_gitea

MIXED_READS = (
    ("get_issue", {"number": 1}),
    ("list_issues", {}),
    ("search_code", {"pattern": "line 7"}),
    ("get_file_contents", {"path": "a.txt"}),
    ("api_read", {"path": "/version"}),
)


def run() -> None:
    with running_gitea() as gitea:
        audit = run_with_faults(gitea, 1_000, gitea.home / "ours")
        print(f"1,000 calls; {audit.faults:,} of {audit.requests:,} requests broken; git made {audit.git_requests}.")
        print(f"Gitea was killed once, and a second writer got {audit.rival_pushes} pushes in first.\n")
        table(["Outcome", "Calls"], audit.outcomes.most_common())
        print(f"Violations: {len(audit.violations)}", *audit.violations, "", sep="\n")

        project = Project(gitea, "many-calls")
        project.push({"a.txt": "".join(f"line {number}\n" for number in range(5_000))})
        project.issue()
        with wired(OURS, variables_for(project)) as wire:
            megabytes = []
            for number, (tool, arguments) in zip(range(1, 10_001), itertools.cycle(MIXED_READS), strict=False):
                wire.call(tool, **arguments)
                if number % 1_000 == 0:
                    megabytes.append(wire.megabytes)
        print(f"MB after each 1,000 of 10,000 calls: {', '.join(f'{used:.0f}' for used in megabytes)}")
        print(f"Flat, within 5%: {verdict(megabytes[-1] <= megabytes[0] * 1.05)}")
