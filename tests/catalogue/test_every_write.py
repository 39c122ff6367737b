"""Rules that every writing tool obeys in each of its modes. The first mode of each is in the default tests."""

import base64
import json
import re
import threading
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

import pytest
from sample_calls import BLANKS, TOOLS, WRITES, as_parameters, with_blanks
from scenes import ID, Scene, passage
from steps import is_write

from lab.proxy import Answer
from lab.session import Result

CASES = as_parameters(WRITES, is_exhaustive=lambda case: bool(case.mode))
FORM_BOUNDARY = re.compile(r"^--\S+", re.MULTILINE)
PUSHED_REF = re.compile(r"([0-9a-f]{40}) [0-9a-f]{40} (refs/[^\0\n]+)")


class Write(NamedTuple):
    """A request that was sent, with whatever is its scene's own masked."""

    target: str
    ordinal: int
    """Among the accepted writes to this target. Writes to different targets can overtake each other."""
    body: str
    answer: Answer


class Outcome(NamedTuple):
    result: Result
    writes: list[Write]


def as_text(body):
    """Decode any bytes in a way that can be undone."""
    return body.decode("latin-1")


def rewritten(answer, change):
    return Answer(answer.status, change(as_text(answer.body)).encode("latin-1"), answer.headers)


def masked(scene, text):
    return ID.sub("<id>", scene.mask(text))


def with_plain_files(fields):
    for name in fields.keys() & {"content", "content_base64"}:
        with suppress(TypeError, ValueError):  # a patch is not encoded
            fields[name] = as_text(base64.b64decode(fields[name], validate=True))
    return fields


def readable_body(seen):
    """Return what a request asks for, without what differs each time that it is sent."""
    if seen.path.endswith("/git-receive-pack"):
        # A new commit's SHA depends on the time.
        return " ".join(f"{ref} from {old}" for old, ref in PUSHED_REF.findall(as_text(seen.body)))
    if "json" in seen.headers.get("content-type", "") and seen.body:
        return json.dumps(json.loads(seen.body, object_hook=with_plain_files), sort_keys=True)
    return FORM_BOUNDARY.sub("--", as_text(seen.body))


@pytest.fixture
def perform(open_session, proxy):
    """Makes a call in a scene. `intercept` may answer a write in Gitea's place."""

    def call(case, scene, arguments, intercept=lambda target, ordinal: None):
        exchanges, counts, lock = [], Counter(), threading.Lock()

        def rule(seen):
            if not is_write(seen):
                return None
            target = masked(scene, f"{seen.method} {seen.path}")
            with lock:
                counts[target] += 1
                ordinal = counts[target]
            answer = intercept(target, ordinal) or proxy.forward(seen)
            with lock:  # how often Gitea refuses a merge while it is still checking differs from run to run
                counts[target] -= answer.status >= 400
            exchanges.append((target, ordinal, seen, answer))
            return answer

        proxy.rule = rule
        with open_session(case.user) as session:
            result = case.call(session, arguments)
        writes = [
            Write(target, ordinal, masked(scene, readable_body(seen)), rewritten(answer, scene.mask))
            for target, ordinal, seen, answer in exchanges
        ]
        return Outcome(result, writes)

    return call


@pytest.fixture(scope="module")
def rehearsals():
    return {}


@pytest.fixture
def real_writes(case, stage, perform, rehearsals):
    """The writes of the plain call, and Gitea's answers, in a scene of their own."""
    if str(case) not in rehearsals:
        scene = Scene(stage)
        rehearsals[str(case)] = perform(case, scene, case.arguments(scene))
    result, writes = rehearsals[str(case)]
    case.must_work(result)
    assert writes, f"{case} wrote nothing. {case.advice()} It said: {result.text}"
    return writes


def no_content(scene, write):
    return Answer(204)


def answer_of_the_twin(scene, write):
    return rewritten(write.answer, scene.unmask)


def swallowing(write, answer):
    """Return a rule that answers this write in Gitea's place, and any further attempt at it too."""
    return lambda target, ordinal: answer if target == write.target and ordinal >= write.ordinal else None


@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_a_write_that_a_proxy_swallows_is_not_called_a_success(case, stage, perform, real_writes):
    accepted = [write for write in real_writes if write.answer.status < 300]
    assert accepted, f"Gitea refused every write of {case}. {case.advice()}"
    scene, faults = Scene(stage), []
    for write in accepted:
        for pretence in (no_content, answer_of_the_twin):
            if (pretence, write.answer.status) == (answer_of_the_twin, 204):
                continue  # the same as no_content
            arguments = case.arguments(scene)
            result, sent = perform(case, scene, arguments, swallowing(write, pretence(scene, write)))
            assert write[:2] in [other[:2] for other in sent], f"{write.target} was not sent again: {result.text}"
            if not result.failed or result.text.startswith("INTERNAL"):
                faults.append(f"{write.target} got {pretence.__name__}, and {case} said: {result.text}")
            if any(other.target != write.target or other.ordinal < write.ordinal for other in sent):
                scene = Scene(stage)  # something has reached Gitea
    assert not faults, "\n".join(faults)


def requests_of(writes):
    """A set, since a merge is sent again while Gitea is still checking."""
    return {f"{write.target} {write.body}" for write in writes}


@pytest.fixture
def check_blanks(case, stage, perform, real_writes):
    def check(blank):
        scene = Scene(stage)
        result, writes = perform(case, scene, with_blanks(case.arguments(scene), case.schema, BLANKS[blank]))
        assert not result.failed, result.text
        assert requests_of(writes) == requests_of(real_writes)

    return check


@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_blank_arguments_change_nothing_about_a_write(case, check_blanks):
    check_blanks("blank")


@pytest.mark.exhaustive
@pytest.mark.parametrize("case", as_parameters(case for case in WRITES if not case.mode or case.has_objects))
def test_null_arguments_change_nothing_about_a_write(case, check_blanks):
    check_blanks("null")


@pytest.mark.parametrize("blank", BLANKS)
def test_an_empty_text_is_a_value_where_it_is_in_use(blank, stage, open_session):
    scene = Scene(stage)
    files = [
        {"action": "create", "path": "new.txt", "content": ""},
        {"action": "edit", "path": "a.txt", "edits": [{"old_string": "one\n", "new_string": ""}]},
    ]
    calls = {"commit_files": {"files": files}, "replace_in_files": {"pattern": "two", "replacement": ""}}
    with open_session("member") as session:
        for tool, given in calls.items():
            arguments = {"repo": scene.repo, "branch": scene.branch, "message": "Empty", **given}
            session.succeeds(tool, **with_blanks(arguments, TOOLS[tool].input_schema, BLANKS[blank]))
    assert stage.project.read("new.txt", scene.branch) == b""
    assert stage.project.read("a.txt", scene.branch).decode() == f"\nthree\n{passage('file')}\n"
