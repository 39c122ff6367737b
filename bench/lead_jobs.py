"""A team lead's jobs. Each has a scene, and a check of the route's answer or effect against Gitea's database."""

import time
from functools import cache

from bench.maintainer_jobs import Job
from lab.boards import Board, play_boards
from lab.project import Project, eventually
from lab.proxy import Proxy
from lab.runner import Runner, workflow
from lab.seeding import add_varied_issues
from lab.server import UNITS, LabGitea
from lab.simulated import Simulation

TEAM = "team"
OPEN = f"repo_id IN (SELECT id FROM repository WHERE owner_name = '{TEAM}') AND NOT is_pull AND NOT is_closed"
BOARD = Board("Sprint", {"To do": list(range(1, 13)), "Doing": [13, 14], "Done": []})


@cache
def _plan_sprints(gitea: LabGitea) -> tuple[int, ...]:
    """Make three repositories with 480 issues, in which every tenth is blocked. Return the counts of the plan."""
    gitea.api("POST", "/orgs", {"username": TEAM})
    team = {"name": "all", "permission": "write", "includes_all_repositories": True, "units": UNITS}
    gitea.api("PUT", f"/teams/{gitea.api('POST', f'/orgs/{TEAM}/teams', team)['id']}/members/member")
    for name in ("api", "web", "ops"):
        project = Project(gitea, name, TEAM)
        add_varied_issues(project, 160, ["Sprint 7", "Sprint 8"], days=42)
        for number in range(10, 160, 10):
            project.api("POST", f"/issues/{number}/dependencies", {"owner": TEAM, "repo": name, "index": number - 1})
    return _count_planned(project)


def plan_sprints(project: Project) -> None:
    _plan_sprints(project.gitea)


def _count_open(project: Project, condition: str) -> int:
    return project.gitea.sql(f"SELECT COUNT(*) FROM issue WHERE {OPEN} AND {condition}")[0][0]


def _count_planned(project: Project) -> tuple[int, ...]:
    """Count the open issues in each sprint, and those with a due date."""
    return tuple(_count_open(project, condition) for condition in (_in_sprint(7), _in_sprint(8), "deadline_unix > 0"))


def _in_sprint(number: int) -> str:
    return f"milestone_id IN (SELECT id FROM milestone WHERE name = 'Sprint {number}')"


def ask_who_is_overloaded(project: Project, open_issues: dict[str, int]) -> bool:
    mine = (
        "id IN (SELECT issue_id FROM issue_assignees WHERE assignee_id = (SELECT id FROM user WHERE name = 'member'))"
    )
    return open_issues.get("member") == _count_open(project, mine)


def ask_for_the_burndown(project: Project, left: list[int]) -> bool:
    """Compare what is left of the sprint by its status, and by the last week of its burndown."""
    return left == [_count_open(project, _in_sprint(7))] * 2


def ask_what_is_late(project: Project, counts: tuple[int, int]) -> bool:
    overdue = _count_open(project, f"deadline_unix BETWEEN 1 AND {time.time() // 86_400 * 86_400 - 1}")
    waits = "id IN (SELECT issue_id FROM issue_dependency JOIN issue b ON b.id = dependency_id WHERE NOT b.is_closed)"
    return all(counts) and counts == (overdue, _count_open(project, waits))


def open_reviewed_pulls(project: Project) -> None:
    """Of twelve pull requests, each of which is a day old, the last four wait for a reviewer."""
    project.push({"a": "1\n"})
    for number in range(1, 13):
        project.push({f"file-{number}": "1\n"}, branch=f"change-{number}")
        eventually(lambda number=number: project.has(f"/branches/change-{number}"))
        project.pull(f"change-{number}", f"Change {number}")
        if number > 8:
            project.api("POST", f"/pulls/{number}/requested_reviewers", {"reviewers": ["reader"]})
        else:
            project.api("POST", f"/pulls/{number}/reviews", {"event": "APPROVED"}, user="reader")
    project.gitea.sql("UPDATE issue SET created_unix = created_unix - 86400 WHERE repo_id = ?", project.get()["id"])


def ask_about_reviews(_: Project, answer: tuple[list[float], list[str]]) -> bool:
    hours, awaited = answer
    return 24.0 in hours and awaited == ["reader"] * 4


def move_to_the_next_sprint(project: Project, _: str) -> bool:
    this_sprint, next_sprint, with_due_date = _plan_sprints(project.gitea)
    return this_sprint >= 70 and _count_planned(project) == (0, this_sprint + next_sprint, with_due_date)


def run_slow_jobs(project: Project) -> None:
    runner, passed = Runner(project), ("success", ["ok"])
    for number in range(6):
        project.push({".gitea/workflows/ci.yml": workflow("lint", "test", "e2e"), "a": f"{number}\n"})
        runner.run(lint=passed, test=passed, e2e=passed)
    slow = f"SELECT id FROM action_run_job WHERE name = 'e2e' AND repo_id = {project.get()['id']}"
    project.gitea.sql(f"UPDATE action_run_job SET started = stopped - 600 WHERE id IN ({slow})")
    project.gitea.sql(f"UPDATE action_task SET started = stopped - 600 WHERE job_id IN ({slow})")


def ask_where_the_minutes_go(_: Project, minutes: list[int]) -> bool:
    """Compare the minutes of the job e2e."""
    return 60 in minutes


def play_a_board(project: Project, proxy: Proxy) -> dict[str, str]:
    play_boards(Simulation(proxy, "28.0.0"), project, BOARD)
    return {}


def move_three_cards(_project: Project, _seen: str) -> bool:
    return sorted(BOARD.columns["Doing"]) == [1, 2, 3, 13, 14]


def neglect_a_repository(project: Project) -> None:
    project.status(project.push({"a": "1\n"}), "ci", "failure")
    for number in range(3):
        project.push({f"file-{number}": "1\n"}, branch=f"change-{number}")
        eventually(lambda number=number: project.has(f"/branches/change-{number}"))
        project.pull(f"change-{number}")


def ask_what_needs_me(_: Project, answer: tuple[bool, int]) -> bool:
    is_main_red, without_reviewer = answer
    return is_main_red and without_reviewer == 3


LEAD_JOBS = {
    "61. Who is overloaded?": Job(plan_sprints, ask_who_is_overloaded, 1, 1_500),
    "62. The sprint's status and burndown": Job(plan_sprints, ask_for_the_burndown, 2, 3_000),
    "63. What is overdue, and what is blocked?": Job(plan_sprints, ask_what_is_late, 2, 5_000),
    "64. How long do reviews take, and who is being waited for?": Job(open_reviewed_pulls, ask_about_reviews, 2, 4_000),
    "65. Move 70 open issues in three repositories to the next sprint": Job(plan_sprints, move_to_the_next_sprint, 3),
    "66. Where do the CI minutes go?": Job(run_slow_jobs, ask_where_the_minutes_go, 1, 2_000),
    "67. Show the board, and move three cards (simulated)": Job(
        lambda project: [project.issue(f"Task {number}") for number in range(14)],
        move_three_cards,
        2,
        play=play_a_board,
    ),
    "68. What needs me as a maintainer?": Job(neglect_a_repository, ask_what_needs_me, 1),
}
