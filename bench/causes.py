"""`python -m bench.causes FILE`: how often get_ci_status shows the cause in logs that people have labelled.

FILE is xz-compressed, with a line of JSON for each log: its lines as `log`, and the labelled ones as `cause`.
"""

import json
import lzma
import statistics
import sys
from collections.abc import Iterator, Sequence

from bench.measure import table
from lab.project import Project
from lab.runner import Runner, workflow
from lab.server import running_gitea
from lab.session import in_memory

# As older and newer runners end a failed step.
ENDINGS = ("  ❌  Failure - Main make", "##[error]Process completed with exit code 1.")


def is_shown(cause: Sequence[str], text: str) -> bool:
    """Half of its lines, or ten. Of a long line the start is enough."""
    shown = [line for line in cause if line[:150] in text]
    return len(shown) >= 10 or 2 * len(shown) >= len(cause)


def our_results(logs: Sequence[list[str]]) -> Iterator[str]:
    with running_gitea() as gitea, in_memory(host=gitea.url, access_token=gitea.tokens["member"]) as mcp:
        project = Project(gitea, "logs")
        project.push({".gitea/workflows/ci.yml": workflow("build", on="workflow_dispatch")})
        runner = Runner(project)
        for number, log in enumerate(logs):
            project.api("POST", "/actions/workflows/ci.yml/dispatches", {"ref": "main"})
            runner.run(build=("failure", [*log, ENDINGS[number % 2]]))
            yield mcp.get_ci_status(repo=project.name, run_id=number + 1)


def main(file: str) -> None:
    with lzma.open(file, "rt", encoding="utf-8") as lines:
        cases = [json.loads(line) for line in lines]
    logs = [case["log"] for case in cases]
    results = {"get_ci_status": list(our_results(logs))}
    results |= {f"The last {count} lines": ["\n".join(log[-count:]) for log in logs] for count in (40, 200)}
    rows = []
    for name, texts in results.items():
        found = sum(is_shown(case["cause"], text) for case, text in zip(cases, texts, strict=True))
        mean = statistics.mean(len(text.encode()) for text in texts)
        rows.append((name, f"{found} of {len(cases)} ({found / len(cases):.0%})", f"{mean:,.0f}"))
    table(["", "Cause shown", "Mean bytes"], rows)


if __name__ == "__main__":
    main(sys.argv[1])
