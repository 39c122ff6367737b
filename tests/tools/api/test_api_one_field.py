"""Changing one field of an object changes nothing else, although Gitea resets some that a request leaves out."""

import json

import pytest

from lab.api_objects import (
    EDITS,
    REFUSED_BY_API_WRITE,
    described_writes,
    flattened,
    project_on_own_server,
    readable_path,
)

pytestmark = pytest.mark.exhaustive

REASONS_FOR_NO_CASE = {
    "PATCH R/branches/*": "Its one field is the branch's name.",
    "PUT R/branches/*": "It moves a branch, and its other fields only say when that is allowed.",
    "PUT R/issues/*/lock": "Its one field is stored in a new comment.",
    "PUT R/flags": "Its one field is the whole object.",
}


@pytest.fixture(scope="module")
def project():
    with project_on_own_server() as project:
        yield project


@pytest.fixture(scope="module")
def described(project):
    return described_writes(project.gitea)


def test_every_patch_and_put_that_takes_fields_has_a_case_or_a_reason_for_none(described):
    edits = {name for name, fields in described.items() if name.startswith(("PATCH", "PUT")) and fields}
    assert "PATCH R/milestones/*" in edits
    assert edits - dict(EDITS).keys() - REASONS_FOR_NO_CASE.keys() == set()


@pytest.mark.parametrize(("operation", "make"), EDITS, ids=[operation for operation, _ in EDITS])
def test_a_write_of_one_field_leaves_the_others_as_they_were(project, connect, described, operation, make):
    if operation not in described:
        pytest.skip(f"{project.gitea} has no {operation}")
    sample = make(project)
    mcp = connect(project, sample.user, allow_dangerous="true", allow_private_to_public=True)
    places = [place for place, change in enumerate(sample.changes) if change.body.keys() <= described[operation]]

    problems, results = [], []
    for place in places:
        target = make(project) if results else sample
        change = target.changes[place]
        if "body" in change.body:  # a text must be read before it is replaced
            mcp.api_read(path=readable_path(target.path))
        before = flattened(target.read())
        result = mcp.call("api_write", method=operation.split()[0], path=target.path, body=json.dumps(change.body))
        results.append(result)
        if problem := describe_problem(change, result, before, flattened(target.read())):
            problems.append(f"{json.dumps(change.body)} {problem}")

    assert not problems, "\n".join(problems)
    assert results[0].failed == (operation in REFUSED_BY_API_WRITE), results[0].text


def describe_problem(change, result, before, after):
    """Say what is wrong with the effect of a write, or return an empty string."""
    changed = {name for name in before | after if before.get(name) != after.get(name) and "updated" not in name}
    wanted = {name for name in changed if any(f"{name}.".startswith(f"{field}.") for field in change.shows_in)}
    if before.get("authorization_header") == "" and "authorization" in result.text.lower():
        changed.discard("header_length")  # Gitea 1.27 hides a hook's header, so all that can be done is to say so
    if others := sorted(changed - wanted):
        return "also changed " + ", ".join(
            f"{name} from {before.get(name)!r} to {after.get(name)!r}" for name in others
        )
    if result.failed and wanted:
        return f"was stored, but the result is an error: {result.text[:300]}"
    if not result.failed and not wanted:
        return "changed nothing, but the result is a success"
    return ""
