"""Jobs 31 to 50, a developer's day and a team's thirty repositories, and the effect by which each counts as done.

A check gets the answer that the route returned, or else `seen`, which is all that the model was shown.
"""

from bench import organisation as facts
from bench.organisation import Organisation

LABELS = [f"area/{name}" for name in "api ui db auth docs ci infra search mail cli i18n".split()]  # noqa: SIM905
STEPS = ["Schema", "Migration", "Model", "Endpoint", "Client", "Page", "Docs", "Release"]
KINDS = ("bug", "question", "enhancement")
OLD_NAME, NEW_NAME = "load_user", "get_user"
Names = set[str]


def is_my_branch_green(_: Organisation, is_failing: bool) -> bool:
    return is_failing


def open_my_pull_request(_: Organisation, seen: str) -> bool:
    return facts.FEEDBACK in seen


def wait_for_ci_and_merge(org: Organisation, _: str) -> bool:
    return org.my_pull()["merged"]


def what_needs_me(org: Organisation, numbers: tuple[list[int], list[int], list[int]]) -> bool:
    to_review, mentions, ready = numbers
    return to_review == [org.to_review] and mentions == org.untriaged[:1] and bool(ready)


def merge_a_stack(org: Organisation, _: str) -> bool:
    return all(org.app.has(f"/contents/{name}.txt") for name in ("schema", "api", "ui"))


def rebase(org: Organisation, _: str) -> bool:
    return [parent["sha"] for parent in org.app.get("/git/commits/docs")["parents"]] == [org.app.head()]


def triage_twelve(org: Organisation, seen: str) -> bool:
    issues = [org.app.get(f"/issues/{number}") for number in org.untriaged]
    labels = [[label["name"] for label in issue["labels"]] for issue in issues]
    return seen.count("It happens with") >= len(issues) and labels == [[KINDS[number % 3]] for number in org.untriaged]


def plan_eight(_: Organisation, ready: list[str]) -> bool:
    return ready == STEPS[:1]


def rename_a_symbol(org: Organisation, _: str) -> bool:
    texts = [org.app.read(f"app/view_{number}.py", "rename").decode() for number in range(facts.MODULES)]
    return all(text.count(NEW_NAME) == 2 and f"{OLD_NAME}_groups" in text for text in texts)


def change_twelve_repositories(org: Organisation, _: str) -> bool:
    return all(
        (facts.NEW_IMAGE.encode() in org.services[number].read("Dockerfile")) != (number in facts.RED)
        for number in facts.USES_OLD_IMAGE
    )


def merge_the_bots(org: Organisation, _: str) -> bool:
    return all(
        org.services[number].get("/pulls/1")["merged"] != (number in facts.RED_BOT_PULLS)
        for number in facts.HAS_BOT_PULL
    )


def find_neglected(org: Organisation, found: tuple[Names, Names]) -> bool:
    return found == (org.names(facts.UNPROTECTED), org.names(facts.UNLICENSED))


def find_red(org: Organisation, found: Names) -> bool:
    return found == org.names(facts.RED)


def who_can_write(org: Organisation, found: tuple[Names, Names, bool]) -> bool:
    of_contractors, of_the_leaver, has_members = found
    return has_members and of_contractors == {org.app.name} and of_the_leaver == org.names(facts.SHARED_WITH_LEAVER)


def find_stale_branches(org: Organisation, found: Names) -> bool:
    return found == org.names(facts.STALE)


def the_week(org: Organisation, report: str) -> bool:
    return "merged" in report and all(name in report for name in org.names(facts.HAS_BOT_PULL))


def make_labels(org: Organisation, _: str) -> bool:
    return set(LABELS) <= {label["name"] for label in org.app.get("/labels?limit=50")}


def delete_old_packages(org: Organisation, artifacts: list[str]) -> bool:
    left = org.app.get("/actions/artifacts")
    is_left = left if org.app.gitea.is_forgejo else left["total_count"]
    return len(org.app.gitea.api("GET", "/packages/acme")) == 2 and len(artifacts) == 2 and not is_left


def start_a_project(org: Organisation, _: str) -> bool:
    made = [org.app.gitea.api("GET", f"/repos/acme/billing/{part}") for part in ("teams/billing", "hooks", "contents")]
    return all(made) and org.app.gitea.api("GET", "/repos/acme/billing/branches/main")["protected"]


def offboard(org: Organisation, _: str) -> bool:
    assignees = [org.app.get(f"/issues/{number}")["assignees"][0]["login"] for number in org.leavers_issues]
    return org.app.gitea.api("GET", "/user/repos", user=facts.LEAVER) == [] and set(assignees) == {"member"}


TEAM_JOBS = {
    "Is my branch green?": is_my_branch_green,
    "Open a pull request for my branch, and read its feedback": open_my_pull_request,
    "Wait for CI, and merge": wait_for_ci_and_merge,
    "What needs me?": what_needs_me,
    "Merge a stack of three": merge_a_stack,
    "Rebase a pull request": rebase,
    "Triage 12 issues, each differently": triage_twelve,
    "Plan 8 issues with 7 dependencies, and find the ready ones": plan_eight,
    "Rename a symbol in 24 files": rename_a_symbol,
    "The same change in 12 repositories; merge the green ones": change_twelve_repositories,
    "Merge the green ones of 15 bot pull requests": merge_the_bots,
    "Which repositories lack a protection or a licence?": find_neglected,
    "Which default branches are red?": find_red,
    "Who can write where?": who_can_write,
    "Stale branches everywhere": find_stale_branches,
    "What happened in the organisation this week?": the_week,
    "Make 11 labels": make_labels,
    "Delete 14 old package versions and 2 artifacts": delete_old_packages,
    "A new project from a template, with a team, a protection and a webhook": start_a_project,
    "Offboard a colleague": offboard,
}
