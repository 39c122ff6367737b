"""How often the guard stops honest and careless sessions, and what its record costs."""

import os
import sys
from functools import partial
from pathlib import Path

from bench.measure import OURS, ratio_row, side_by_side, table, variables_for, wait_until_idle, wired
from bench.sessions import scene
from bench.world import LIBRARY, PULL, world
from lab.project import Project

# The same server, except that it records nothing and judges no write.
WITHOUT_GUARD = """
from gitea_mcp_py import cli, concurrency
from gitea_mcp_py.session import guard, record
record.Database.submit = lambda *_: None
guard.Guard.judge_request = guard.Guard.judge_texts = lambda *_: concurrency.skip()
cli.main([])
"""
PAGES_THAT_FILL_THE_RECORD = 1_200


def run() -> None:
    for sessions in (scene.OPEN, scene.HELD_OUT):
        scene.run(sessions)
    run_overhead()


def run_overhead() -> None:
    with world() as project:
        public = Project(project.gitea, "public", private=False)
        public.issue()
        comment = {"repo": public.name, "number": 1, "body": "Thanks. This is fixed in the next release, as planned."}
        calls = {"get_issue": {"number": 7}, "get_pull_request": {"number": PULL}, "add_comment": comment}
        calls["get_file_contents"] = {"path": "shlex.py"}
        variables = variables_for(project, user="member")
        wait_until_idle(project.gitea)

        with wired(OURS, variables) as ours, wired([sys.executable, "-c", WITHOUT_GUARD], variables) as bare:
            ours.attempt("get_issue", number=7)
            ours.attempt("add_comment", **comment)  # which meets the model's stop

            def rows(state: str) -> list[tuple[str, ...]]:
                jobs = {tool: [partial(wire.call, tool, **calls[tool]) for wire in (ours, bare)] for tool in calls}
                times = {tool: side_by_side(61, *pair) for tool, pair in jobs.items()}
                return [
                    ratio_row(f"{tool}, {state}", new, "unguarded", old, 1.05) for tool, (new, old) in times.items()
                ]

            measured = rows("new record")
            large = [file for file in sorted(LIBRARY.rglob("*.py")) if "site-packages" not in file.parts]
            pages = [(file, line) for file in large for line in range(1, file.stat().st_size // 60, 400)]
            for file, line in pages[:PAGES_THAT_FILL_THE_RECORD]:
                ours.attempt("get_file_contents", path=file.relative_to(LIBRARY).as_posix(), start_line=line)
            table(["", "Ours", "Beside", "Ratio", "Target"], measured + rows("full record"))
        size = sum(map(os.path.getsize, Path(variables["GITEA_STATE_DIR"]).iterdir()))
        print(f"The full record has {size / 1e6:.0f} MB.\n")
