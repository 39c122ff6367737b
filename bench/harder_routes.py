"""Our route through each harder job. It is given what a user would say, and reads the rest from results."""

import re

from bench import harder_jobs as jobs
from bench import team as facts
from bench.long_history import BUSY_FILE
from bench.routes import Caller
from bench.team import Team

CORRECTION = [{"old_string": facts.TYPO, "new_string": facts.CORRECTION}]


class HarderRoutes:
    def __init__(self, call: Caller, team: Team) -> None:
        self.call, self.team = call, team
        self.line, self.name = jobs.puzzling_line(team.project)

    def explain_line(self) -> None:
        self.call("blame", path=BUSY_FILE, start_line=self.line, end_line=self.line)

    def find_introduction(self) -> list[str]:
        return _commits_in(self.call("list_commits", changed=self.name))

    def first_release(self) -> str:
        seen = self.call("list_refs", kind="tag", contains=jobs.its_commit(self.team.project)[:10])
        return next(iter(re.findall(r"(?m)^v[\d.]+", seen)), "")

    def search_messages(self) -> list[str]:
        return _commits_in(self.call("list_commits", author=jobs.AUTHOR, query=jobs.WORDS))

    def since_my_review(self) -> list[str]:
        seen = self.call("get_pull_request_diff", number=self.team.reviewed, since="my_review")
        return re.findall(r"(?m)^\d+\+(.*)", seen)

    def resolve_conflict(self) -> None:
        self.call("get_pull_request_diff", number=self.team.conflicting, conflicts=True)
        resolutions = [{"path": facts.SETTINGS, "take": "ours"}]
        self.call("update_pull_request", number=self.team.conflicting, update_branch=True, resolutions=resolutions)

    def revert(self) -> None:
        self.call("cherry_pick", commits=[f"#{self.team.regretted}"], revert=True, new_branch=jobs.REVERT_BRANCH)
        self.call("create_pull_request", head=jobs.REVERT_BRANCH, title="Revert the cache")

    def backport(self) -> None:
        base, head = facts.RELEASE_BRANCH, jobs.BACKPORT_BRANCH
        self.call("cherry_pick", commits=[f"#{self.team.fix}"], branch=base, new_branch=head)
        self.call("create_pull_request", head=head, base=base, title="Backport the check of bounds")

    def delete_merged(self) -> None:
        names = [row.split()[0] for row in self.call("list_refs", merged=True).splitlines()[1:]]
        self.call("delete_branches", branches=[name for name in names if name != "main"])

    def find_callers(self) -> None:
        self.call("search_code", repo="acme/*", pattern=facts.FUNCTION)

    def read_five(self) -> None:
        self.call("get_file_contents", paths=jobs.FIVE_FILES)

    def this_week(self) -> list[int]:
        merged = jobs.numbers_in(self.call("list_pull_requests", state="merged", since="7d"))
        return merged + jobs.numbers_in(self.call("list_issues", state="closed", since="7d"))

    def find_pull_request(self) -> list[int]:
        return jobs.numbers_in(self.call("list_pull_requests", query=jobs.PULL_WORDS, state="all"))

    def close_duplicate(self) -> None:
        for best in jobs.numbers_in(self.call("list_issues", similar_to=self.team.duplicate))[:1]:
            self.call("update_issues", numbers=[self.team.duplicate], state="closed", comment=f"Duplicate of #{best}.")

    def plan_sprint(self) -> None:
        self.call(
            "update_issues", numbers=jobs.SPRINT, add_labels=["sprint"], milestone="Sprint 12", create_missing=True
        )

    def correct_comment(self) -> None:
        self.call("update_comment", comment_id=self.team.comment, edits=CORRECTION)

    def correct_notes(self) -> None:
        self.call("update_release", tag=self.team.release, edits=CORRECTION)

    def is_flaky(self) -> list[str]:
        return [line for line in self.call("list_runs", job="test").splitlines() if "flaky" in line.lower()]

    def search_wiki(self) -> None:
        self.call("get_wiki_page", query=jobs.WIKI_WORDS)

    def explain_links(self) -> None:
        home, lines = self.team.project.get()["html_url"], jobs.LINKED_LINES
        self.call("get_pull_request", repo=f"{home}/pulls/{self.team.reviewed}/files")
        self.call("get_file_contents", repo=f"{home}/src/branch/feature/pool/{facts.SETTINGS}#L{lines[0]}-L{lines[-1]}")
        self.call("get_ci_status", repo=self.team.failed_run["html_url"])


def _commits_in(seen: str) -> list[str]:
    return re.findall(r"(?m)^([0-9a-f]{7})[0-9a-f]* \d{4}-", seen)
