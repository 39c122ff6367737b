"""A replay answers by request and state, whatever the order and the number of the product's reads."""

from contextlib import ExitStack

import httpx
import pytest

from lab.project import Project
from lab.proxy import Answer
from lab.recordings import files
from lab.recordings.model import ADDRESS, TEST, Recording, Request, Step, restored, stored
from lab.recordings.recorder import recording, without_waiting
from lab.recordings.replay import NOT_RECORDED, replaying

REPO = "/api/v1/repos/acme/app"
BLOB = f"{REPO}/git/blobs/{'a' * 40}"


def ok(data):
    return {"status": 200, "json": data}


def write(method, path, answer="done", sent=None):
    return Step(Request("member", method, REPO + path), ok(answer), sent)


def send(gitea, method, path, body=None, user="member"):
    """Send a request as the product would."""
    headers = {"Authorization": f"token {gitea.tokens[user]}"}
    return httpx.request(method, gitea.host + path, json=body, headers=headers, trust_env=False)


def read(gitea, path, user="member"):
    return send(gitea, "GET", path, user=user).raise_for_status().json()


@pytest.fixture
def replay(tmp_path):
    """Replays some steps and the member's reads, which are given as {path: {state: JSON}}."""
    with ExitStack() as replays:

        def start(steps, reads):
            answers = {
                Request.of("member", "GET", path): {state: ok(data) for state, data in by_state.items()}
                for path, by_state in reads.items()
            }
            files.save(tmp_path / "test.json", Recording("1.27.0", "app", steps, answers))
            files.write_json(tmp_path / files.SHARED_FILE, {"anyone GET /api/v1/version": ok("1.27.0")})
            return replays.enter_context(replaying(tmp_path / "test.json", tmp_path))

        yield start


@pytest.mark.parametrize("numbers", [[], [1, 2], [2, 1], [1, 1, 2, 1, 2]], ids=str)
def test_the_reads_before_a_write_do_not_shift_the_answers_after_it(replay, numbers):
    reads = {f"{REPO}/issues/1": {0: "open", 1: "closed"}, f"{REPO}/issues/2": {0: "open"}}
    gitea = replay([write("PATCH", "/issues/1")], reads)
    assert [read(gitea, f"{REPO}/issues/{number}") for number in numbers] == ["open"] * len(numbers)
    send(gitea, "PATCH", f"{REPO}/issues/1")
    assert [read(gitea, f"{REPO}/issues/{number}") for number in (1, 2, 1)] == ["closed", "open", "closed"]


def test_the_order_of_a_query_does_not_matter(replay):
    gitea = replay([], {f"{REPO}/tags?page=1&limit=50": {0: "first"}, f"{REPO}/tags?page=2&limit=50": {0: "second"}})
    assert read(gitea, f"{REPO}/tags?limit=50&page=2") == "second"


@pytest.mark.parametrize(
    ("path", "written", "holds"),
    [
        (BLOB, "/contents", True),
        (REPO, "/issues", True),
        (REPO, "/contents", True),
        (REPO, "", False),
        (f"{REPO}/branches/main", "/pulls/1/reviews", True),
        (f"{REPO}/branches/main", "/pulls/1/merge", False),
        (f"{REPO}/branches/main", "/contents", False),
        (f"{REPO}/pulls/1", "/issues/2/comments", True),
        (f"{REPO}/pulls/1", "/issues/1/comments", False),
        (f"{REPO}/pulls/1", "/pulls/2/merge", False),
        (f"{REPO}/issues?state=open", "/issues", False),
        (f"{REPO}/issues?q=crash", "/issues", True),
    ],
)
def test_an_answer_holds_after_a_write_unless_that_may_have_changed_it(replay, path, written, holds):
    gitea = replay([write("POST", written)], {path: {0: "before"}})
    send(gitea, "POST", REPO + written)
    assert send(gitea, "GET", path).status_code == (200 if holds else NOT_RECORDED)


@pytest.mark.parametrize("recorded_state", [0, 1])
def test_a_repository_is_not_the_same_on_both_sides_of_its_first_commit(replay, recorded_state):
    gitea = replay([write("POST", "/contents")], {REPO: {recorded_state: {"empty": recorded_state == 0}}})
    before = send(gitea, "GET", REPO)
    send(gitea, "POST", f"{REPO}/contents")
    answered = [answer.is_success for answer in (before, send(gitea, "GET", REPO))]
    assert answered == [recorded_state == 0, recorded_state == 1]


def test_a_read_that_was_recorded_only_after_the_tests_own_read_is_answered_before_it(replay):
    gitea = replay([Step(Request(TEST, "GET", REPO), ok("repo"))], {f"{REPO}/tags": {1: "tags"}})
    assert read(gitea, f"{REPO}/tags") == "tags"


@pytest.mark.parametrize("order", [(1, 2), (2, 1)], ids=str)
def test_writes_may_arrive_in_either_order_and_each_is_read_back(replay, order):
    reads = {f"{REPO}/issues/1": {0: "open", 1: "closed"}, f"{REPO}/issues/2": {0: "open", 2: "closed"}}
    gitea = replay([write("PATCH", f"/issues/{number}", number) for number in (1, 2)], reads)
    for number in order:
        path = f"{REPO}/issues/{number}"
        assert [read(gitea, path), send(gitea, "PATCH", path).json(), read(gitea, path)] == ["open", number, "closed"]


def test_writes_to_one_address_are_told_apart_by_their_bodies(replay):
    gitea = replay([write("POST", "/issues", 1, {"title": "a"}), write("POST", "/issues", 2, {"title": "b"})], {})
    assert [send(gitea, "POST", f"{REPO}/issues", {"title": title}).json() for title in "ba"] == [2, 1]


def test_an_unknown_request_and_a_repeated_write_are_named(replay):
    gitea = replay([write("POST", "/issues")], {f"{REPO}/hooks": {1: "the member's view"}})
    sent = [send(gitea, "POST", f"{REPO}/issues") for _ in range(2)] + [
        send(gitea, "GET", f"{REPO}/hooks", user="owner")
    ]
    assert [answer.status_code for answer in sent] == [200, NOT_RECORDED, NOT_RECORDED]
    assert gitea.unrecorded == [
        f"member POST {REPO}/issues is not in the recording after step 1",
        f"owner GET {REPO}/hooks is not in the recording after step 1",
    ]


def test_a_write_that_the_product_leaves_out_is_named(replay):
    gitea = replay([write("POST", "/issues"), Step(Request(TEST, "GET", REPO), ok("repo"))], {})
    with pytest.raises(AssertionError, match=f"Step 1 of the recording is member POST {REPO}/issues"):
        gitea.api("GET", "/repos/acme/app")


def test_the_series_answers_what_a_test_has_not_recorded(replay):
    assert read(replay([], {}), "/api/v1/version", "reader") == "1.27.0"


def test_the_tests_own_polling_is_shortened():
    steps = [Step(Request(TEST, "GET", REPO), ok(state)) for state in ("old", "old", "old", "new", "new")]
    tags = Request("member", "GET", f"{REPO}/tags")
    short = without_waiting(Recording("1.27.0", "app", steps, {tags: {5: ok("tags")}}))
    assert [step.answer["json"] for step in short.steps] == ["old", "new", "new"]
    assert short.reads == {tags: {3: ok("tags")}}


@pytest.mark.parametrize("body", [b"", b"one\r\ntwo\n", "caf\u00e9".encode(), b"caf\xe9"])
def test_a_file_is_stored_byte_for_byte(body):
    answer = Answer(200, body, {"content-type": "text/plain"})
    assert restored(stored(answer)) == answer


def test_a_repeated_object_is_written_once_and_read_back_whole(tmp_path):
    user = {"html_url": f"{ADDRESS}/member", "full_name": "A Member", "active": True}
    steps = [write("POST", "/issues", {"user": user, "assignees": [user | {"active": False}]})]
    whole = Recording("1.27.0", "app", steps, {Request("member", "GET", "/api/v1/user"): {0: ok(user), 1: ok(user)}})
    files.save(tmp_path / "test.json", whole)
    assert (tmp_path / "test.json").read_text(encoding="utf-8").count("A Member") == 1
    assert files.load(tmp_path / "test.json") == whole


def test_a_polled_read_has_its_last_answer_and_common_reads_are_recorded_unasked(gitea, connect, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file, repo = tmp_path / "series" / "test.json", "/api/v1/repos/acme/replayed"

    def close_an_issue(server):
        project = Project(server, "replayed", auto_init=True)
        project.issue("A walrus")
        connect(project).api_write(method="PATCH", path="/repos/acme/replayed/issues/1", body={"state": "closed"})

    with recording(gitea, "replayed", is_for_saving=True) as (view, recorder):
        close_an_issue(view)
        assert read(view, f"{repo}/milestones") == []
        gitea.api("POST", "/repos/acme/replayed/milestones", {"title": "v1"})  # unrecorded, as background work is
        assert len(read(view, f"{repo}/milestones")) == 1
        view.api("POST", "/repos/acme/replayed/milestones", {"title": "v2"})
        read(view, repo)
    recorder.save(file)

    with replaying(file, tmp_path) as replayed:
        close_an_issue(replayed)
        assert [read(replayed, f"{repo}/milestones")[0]["title"] for _ in range(3)] == ["v1"] * 3
        replayed.api("POST", "/repos/acme/replayed/milestones")
        assert len(read(replayed, f"{repo}/milestones")) == 2
        assert read(replayed, f"{repo}/issues/1")["state"] == "closed"
        assert read(replayed, f"{repo}/branches/main")["name"] == "main"
        assert read(replayed, "/api/v1/user", "reader")["login"] == "reader"
        assert replayed.unrecorded == []
