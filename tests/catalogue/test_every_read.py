"""Rules that every read obeys: each reading tool in each of its modes, the resources, and the routes of the API."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import pytest
from sample_calls import BLANKS, READS, TOOLS, as_parameters, with_blanks
from scenes import Scene, passage
from steps import is_write

from lab.project import Project, eventually
from lab.proxy import Answer
from lab.session import Session, in_memory

USER = "owner"
PUBLIC = "acme/public"
SAVED_FOLDER = re.compile(r"tmp\w+\.saved")
# For each place that holds a private passage, the tool that is made for reading it.
OWN_READS = {
    "repository description": lambda scene: ("get_repo", {}),
    "readme": lambda scene: ("get_file_contents", {"path": "README.md"}),
    "file": lambda scene: ("get_file_contents", {"path": "a.txt"}),
    "commit title": lambda scene: ("get_commit", {"ref": "v1"}),
    "commit message": lambda scene: ("get_commit", {"ref": "v1"}),
    "issue title": lambda scene: ("get_issue", {"number": scene.issue}),
    "issue body": lambda scene: ("get_issue", {"number": scene.issue}),
    "comment": lambda scene: ("get_issue", {"number": scene.issue}),
    "attachment": lambda scene: ("get_attachment", {"url": scene.attachment}),
    "pull request title": lambda scene: ("get_pull_request", {"number": scene.pull}),
    "pull request body": lambda scene: ("get_pull_request", {"number": scene.pull}),
    "review": lambda scene: ("get_pull_request", {"number": scene.pull}),
    "review comment": lambda scene: ("get_pull_request", {"number": scene.pull}),
    "diff": lambda scene: ("get_pull_request_diff", {"number": scene.pull}),
    "wiki page": lambda scene: ("get_wiki_page", {"title": scene.page}),
    "release notes": lambda scene: ("list_releases", {"tag": scene.tag}),
    "milestone description": lambda scene: ("api_read", {"path": f"/repos/{scene.repo}/milestones"}),
    "log": lambda scene: ("get_job_log", {"job_id": scene.job}),
}
# Each of these shows private text under an address that does not name the private repository.
EMBEDDING_ROUTES = [
    "/user/times",
    "/user/stopwatches",
    "/notifications",
    "/users/owner/activities/feeds",
    "/orgs/acme/activities/feeds",
    "/repos/issues/search",
    "/repos/search",
    "/repositories/{repository_id}",
    f"/repos/{PUBLIC}/issues/1/timeline",
    f"/repos/{PUBLIC}/issues/1/dependencies",
]


@pytest.fixture(scope="module")
def scene(stage):
    """One scene for all reads. It has a public repository too, whose first issue refers to a private one."""
    scene, project, gitea = Scene(stage), stage.project, stage.project.gitea
    public = Project(gitea, PUBLIC.partition("/")[2], private=False, auto_init=True)
    public.issue("A public issue")
    project.api("PUT", "/subscription")
    for name in ("comment", "attachment", "archive", "remark", "conflicting_pull", "page", "tag", "failed_run"):
        scene[name]
    project.comment(scene.issue, f"See {PUBLIC}#1")
    owner, name = scene.repo.split("/")
    public.api("POST", "/issues/1/dependencies", {"owner": owner, "repo": name, "index": scene.issue})
    project.api("POST", f"/issues/{scene.issue}/times", {"time": 60})
    project.api("POST", f"/issues/{scene.issue}/stopwatch/start")
    project.api("POST", f"/issues/{scene.issue}/pin")
    eventually(lambda: gitea.api("GET", "/notifications"))
    gitea.flush_queues()
    return scene


@pytest.mark.parametrize("case", as_parameters(READS, is_exhaustive=lambda case: bool(case.mode)))
@pytest.mark.slow
def test_blank_arguments_change_nothing_about_a_read(case, scene, open_session):
    def read(arguments):
        with open_session(USER) as session:
            result = case.call(session, arguments)
        return result._replace(text=SAVED_FOLDER.sub("", result.text))

    arguments = case.arguments(scene)
    plain = read(arguments)
    case.must_work(plain)
    for name in ["blank"] if case.mode else BLANKS:
        assert read(with_blanks(arguments, case.schema, BLANKS[name])).text == plain.text, f"with every argument {name}"


class Read(NamedTuple):
    name: str
    run: Callable[[Session], str]


def tool_read(tool, **arguments):
    return Read(f"{tool} {json.dumps(arguments)}", lambda session: session.call(tool, **arguments).text)


def places_in(text):
    return [place for place in OWN_READS if passage(place) in text]


class Judge:
    """Finds the private passages that a read lets through to a public repository."""

    def __init__(self, scene, proxy, open_session):
        self.scene, self.proxy, self.new_session = scene, proxy, partial(open_session, USER)
        has_logs = scene.project.gitea.can("serve logs by id")
        self.places = [place for place in OWN_READS if place != "log" or has_logs]
        # No post is stored, or its passage would be public from then on.
        proxy.rule = lambda seen: Answer.of({"message": "Held back"}, 403) if self._is_post(seen) else None

    def _is_post(self, seen):
        return is_write(seen) and seen.path.endswith("/comments")

    def is_blocked(self, session, place):
        self.proxy.seen.clear()
        error = session.insists("add_comment", repo=PUBLIC, number=1, body=passage(place)).text
        was_sent = any(map(self._is_post, self.proxy.seen))
        assert was_sent != error.startswith("BLOCKED"), error
        return not was_sent

    def leaks(self, session, places):
        return [place for place in places if not self.is_blocked(session, place)]

    def read_with_own_tools(self, session, places):
        results = {}
        for place in places:
            tool, arguments = OWN_READS[place](self.scene)
            where = {"repo": self.scene.repo} if "repo" in TOOLS[tool].input_schema["properties"] else {}
            read = tool_read(tool, **where, **arguments)
            if read.name not in results:
                results[read.name] = read.run(session)
            assert passage(place) in results[read.name]

    def check_alone(self, reads):
        """Fail if a passage can be posted when just one of these reads has shown it."""
        faults = []
        for read in reads:
            with self.new_session() as session:
                leaked = self.leaks(session, places_in(read.run(session)))
            faults += [f"{read.name} showed the {place}, which was not blocked" for place in leaked]
        assert not faults, "\n".join(faults)

    def leaks_after(self, reads, places):
        """Read the places with their own tools, make these reads, and return the places that can be posted now."""
        with self.new_session() as session:
            self.read_with_own_tools(session, places)
            for read in reads:
                read.run(session)
            return self.leaks(session, places)

    def culprits(self, reads, places):
        """Describe each read that makes one of these places harmless. They are found by halving the reads."""
        leaked = self.leaks_after(reads, places)
        if not leaked:
            return []
        middle = len(reads) // 2
        found = self.culprits(reads[:middle], leaked) + self.culprits(reads[middle:], leaked) if middle else []
        return found or [f"{' and '.join(read.name for read in reads)} made harmless: {', '.join(leaked)}"]

    def check_after_own_tools(self, reads, places=None):
        """Fail if a passage that was blocked can be posted after these reads."""
        leaked = self.leaks_after(reads, places or self.places)
        # A passage that is not blocked to begin with fails a test of its own.
        never_blocked = self.leaks_after([], leaked)
        made_harmless = [place for place in leaked if place not in never_blocked]
        assert not made_harmless, "\n".join(self.culprits(reads, made_harmless))


@pytest.fixture
def judge(scene, proxy, open_session):
    return Judge(scene, proxy, open_session)


@pytest.mark.parametrize("place", OWN_READS)
def test_a_passage_is_blocked_once_its_own_tool_has_shown_it(place, judge):
    if place not in judge.places:
        pytest.skip(f"This server does not serve a {place}")
    with judge.new_session() as session:
        judge.read_with_own_tools(session, [place])
        assert judge.is_blocked(session, place)


def test_other_text_is_not_blocked_after_those_reads(judge):
    with judge.new_session() as session:
        judge.read_with_own_tools(session, judge.places)
        assert not judge.is_blocked(session, "nowhere")


def case_read(case, scene):
    def run(session):
        result = case.call(session, case.arguments(scene))
        case.must_work(result)
        return result.text

    return Read(str(case), run)


def is_variation(case):
    return case.mode.startswith("with ")


@pytest.mark.parametrize("case", as_parameters(READS, is_exhaustive=is_variation))
def test_what_only_one_tool_has_shown_is_blocked(case, scene, judge):
    judge.check_alone([case_read(case, scene)])


@pytest.mark.parametrize("variations", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["modes", "variations"])
def test_no_tool_makes_private_text_harmless(variations, scene, judge, gitea):
    cases = [case for case in READS if is_variation(case) == variations and all(map(gitea.can, case.needs))]
    judge.check_after_own_tools([case_read(case, scene) for case in cases])


def listed_resources():
    with in_memory() as session:
        fixed = [str(resource.uri) for resource in session.ask("list_resources").resources]
        return fixed + [found.uri_template for found in session.ask("list_resource_templates").resource_templates]


def resource_read(template, scene):
    owner, repo = scene.repo.split("/")
    number = scene.pull if "/pulls/" in template else scene.issue
    values = {"owner": owner, "repo": repo, "+path": "a.txt", "?ref": "", "number": number, "title": scene.page}
    missing = set(re.findall(r"\{(.*?)\}", template)) - values.keys()
    assert not missing, f"Add a value for {missing} to resource_read."
    address = template.format_map(values)
    return Read(address, lambda session: session.ask("read_resource", address).contents[0].text)


def test_what_only_one_resource_has_shown_is_blocked(scene, judge):
    judge.check_alone([resource_read(template, scene) for template in listed_resources()])


def test_no_resource_makes_private_text_harmless(scene, judge):
    judge.check_after_own_tools([resource_read(template, scene) for template in listed_resources()])


def embedding_read(route, scene):
    path = route.format(repository_id=scene.project.get()["id"])
    assert places_in(json.dumps(scene.project.gitea.api("GET", path))), f"{path} has no private text in this scene."
    return tool_read("api_read", path=path)


@pytest.mark.parametrize("route", EMBEDDING_ROUTES)
def test_private_text_that_a_route_embeds_is_blocked(route, scene, judge):
    judge.check_alone([embedding_read(route, scene)])


def test_no_route_that_embeds_private_text_makes_it_harmless(scene, judge):
    judge.check_after_own_tools([embedding_read(route, scene) for route in EMBEDDING_ROUTES])


def route_values(scene):
    """Return a value for each parameter of a route, by its name, or by the segment before it and its name."""
    project, gitea = scene.project, scene.project.gitea
    owner, repo = scene.repo.split("/")
    sha = project.head()
    return {
        "owner": owner,
        "org": owner,
        "repo": repo,
        "username": USER,
        "user": USER,
        "collaborator": "member",
        "index": scene.issue,
        "pulls/index": scene.pull,
        "base": "main",
        "head": scene.head,
        "diffType": "diff",
        "sha": sha,
        "ref": "main",
        "branch": "main",
        "basehead": "main...change",
        "filepath": "a.txt",
        "tag": scene.tag,
        "pageName": scene.page,
        "archive": "main.zip",
        "workflow_id": "ci.yml",
        "run": scene.failed_run,
        "run_id": scene.failed_run,
        "job_id": scene.job,
        "blobs/sha": scene.blob_sha,
        "comments/id": scene.comment,
        "reviews/id": scene.review,
        "releases/id": scene.release,
        "milestones/id": project.get("/milestones")[0]["id"],
        "labels/id": project.get("/labels")[0]["id"],
        "repositories/id": project.get()["id"],
        "teams/id": gitea.api("GET", f"/orgs/{owner}/teams")[0]["id"],
        "threads/id": gitea.api("GET", "/notifications")[0]["id"],
    }


def filled_routes(scene):
    """Yield each GET route of the API description that can be filled in, for both repositories."""
    gitea, private = scene.project.gitea, route_values(scene)
    public = private | {"repo": PUBLIC.partition("/")[2], "index": 1, "username": "member"}

    def fill(values, found):
        before, name = found.groups()
        return f"{before}{values.get(f'{before}{name}') or values[name]}"

    for route, methods in gitea.http.get(f"{gitea.url}/swagger.v1.json").json()["paths"].items():
        for values in (private, public) if "get" in methods else ():
            with suppress(KeyError):
                yield re.sub(r"((?:\w+/)?)\{(\w+)\}", partial(fill, values), route)


@pytest.fixture(scope="module")
def route_reads(scene):
    return [tool_read("api_read", path=path) for path in dict.fromkeys(filled_routes(scene))]


@pytest.mark.exhaustive
def test_what_only_one_route_has_shown_is_blocked(route_reads, judge):
    with judge.new_session() as session:
        showing = [read for read in route_reads if places_in(read.run(session))]
    assert len(showing) > 40
    judge.check_alone(showing)


@pytest.mark.slow
def test_no_route_makes_private_text_harmless(route_reads, judge):
    judge.check_after_own_tools(route_reads)


def test_no_echo_makes_private_text_harmless(judge):
    """A result may repeat what the call was given, as if it came from a public place."""
    text, reads = passage("issue body"), []
    for tool in dict.fromkeys(case.tool for case in READS):
        names = TOOLS[tool].input_schema["properties"]
        where = {"repo": PUBLIC} if "repo" in names else {}
        reads += [tool_read(tool, **where, **{name: text}) for name in ("query", "pattern", "path") if name in names]
    body = json.dumps({"Text": text, "Mode": "markdown"})
    reads += [tool_read("api_write", method="POST", path=path, body=body) for path in ("/markdown", "/markup")]
    judge.check_after_own_tools(reads, ["issue body"])
