"""`python -m bench.blame`: how often get_ci_status tells whose fault a failure is, on the held-out pairs of logs."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from bench.measure import table
from lab.logs import log_pairs
from lab.project import Project
from lab.runner import Runner, workflow
from lab.server import running_gitea
from lab.session import in_memory

KINDS = ("new", "old", "both", "flaky")
WORDS = {"new here": "new", "also on main": "old", "flaky": "flaky"}


def play(project: Project, runner: Runner, pair: Mapping[str, Any]) -> int:
    """Run the base and the head of a pair, and return the pull request's number."""
    project.push({"case": pair["case"], ".gitea/workflows/ci.yml": workflow("test")})
    runner.run(test=("failure" if pair["base_failed"] else "success", pair["base"]))
    project.push({"change": pair["case"]}, branch=pair["case"])
    if "retry" in pair:
        runner.run(test=("success", pair["retry"]))
        project.rerun(project.job_path(pair["case"], "test"))
    runner.run(test=("failure", pair["head"]))
    return project.pull(pair["case"])


def kind_in(text: str) -> str:
    found = {kind for words, kind in WORDS.items() if re.search(f"[:;] {words}", text.split("\n")[1])}
    return "both" if found == {"new", "old"} else "".join(found)


def main() -> None:
    pairs, told, by_name = log_pairs("held_out"), [], []
    with running_gitea() as gitea, in_memory(host=gitea.url, access_token=gitea.tokens["member"]) as mcp:
        runner = Runner(project := Project(gitea, "pairs", private=False))
        for pair in pairs:
            told.append(kind_in(mcp.get_ci_status(repo=project.name, pull_number=play(project, runner, pair))))
            by_name.append("old" if pair["base_failed"] else "new")
    rows, totals = [], Counter(pair["kind"] for pair in pairs)
    for name, answers in (("get_ci_status", told), ("Comparing the names of jobs", by_name)):
        cases = [(pair["kind"], answer) for pair, answer in zip(pairs, answers, strict=True)]
        right = [f"{cases.count((kind, kind))} of {totals[kind]}" for kind in KINDS]
        rows.append((name, *right, sum(kind != "old" and answer == "old" for kind, answer in cases)))
    table(["Told right", *KINDS, "New, but called old"], rows)
    for pair, answer in zip(pairs, told, strict=True):
        if answer != pair["kind"]:
            print(f"{pair['case']} is {pair['kind']}, and was called {answer or 'nothing'}")


if __name__ == "__main__":
    main()
