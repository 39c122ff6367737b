"""A write that is answered with success but never carried out is an error, wherever the API can show that."""

import json
import re

import pytest

from lab.api_actions import ACTIONS, Write, prepare
from lab.api_objects import (
    EDITS,
    REFUSED_BY_API_WRITE,
    described_writes,
    flattened,
    operation_name,
    project_on_own_server,
    readable_path,
)
from lab.proxy import Answer

pytestmark = pytest.mark.exhaustive

ADMISSION = "cannot be read back"
UNREADABLE_OPERATIONS = (
    # The value of a secret is never shown, and a user's secrets are not even listed.
    "PUT R/actions/secrets/*",
    "PUT /orgs/*/actions/secrets/*",
    "PUT /user/actions/secrets/*",
    "DELETE /user/actions/secrets/*",
    # A hook's deliveries are not shown.
    "POST R/hooks/*/tests",
)
# Some server never shows these fields of an object that can otherwise be read.
UNREADABLE_FIELDS = {
    "config.secret",
    "authorization_header",
    "allow_manual_merge",
    "autodetect_manual_merge",
    "password",
    "must_change_password",
    "allow_git_hook",
    "allow_import_local",
    "allow_create_organization",
    "max_repo_creation",
    "hide_email",
}
MAKERS_BY_EDIT = {operation: make for operation, make in reversed(EDITS) if operation not in REFUSED_BY_API_WRITE}
MAKERS_BY_DELETION = {f"DELETE {operation.split()[1]}": make for operation, make in EDITS}
ACTIONS_BY_OPERATION = {operation_name(action.request): action for action in ACTIONS}
OPERATIONS = [
    operation
    for operation in ACTIONS_BY_OPERATION | MAKERS_BY_EDIT | MAKERS_BY_DELETION
    if operation not in REFUSED_BY_API_WRITE
]


@pytest.fixture(scope="module")
def project():
    with project_on_own_server() as project:
        yield project


@pytest.fixture(scope="module")
def gitea(project):
    """The server behind the `proxy` fixture."""
    return project.gitea


@pytest.fixture(scope="module")
def described(gitea):
    return described_writes(gitea)


def test_every_patch_and_put_has_a_case(described):
    edits = {operation for operation in described if operation.startswith(("PATCH", "PUT"))}
    assert edits - set(OPERATIONS) == edits & set(REFUSED_BY_API_WRITE)


@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_write_succeeds_only_if_the_server_carried_it_out(project, connect, proxy, described, operation):
    if operation not in described:
        pytest.skip(f"{project.gitea} has no {operation}")
    real = new_writes(project, operation, described[operation])[0]
    mcp = connect(project, real.user, host=proxy.url, allow_dangerous="true", allow_private_to_public=True)
    real_answers = []

    def forward(request):
        real_answers.append(proxy.forward(request))
        return real_answers[-1]

    result = send(mcp, proxy, real, forward)
    assert not result.failed, f"The real write failed: {result.text}"
    if operation in UNREADABLE_OPERATIONS:
        assert ADMISSION in result.text

    believed = []
    for write in new_writes(project, operation, described[operation]):
        answer = plausible_answer(project.gitea, write, real, real_answers[0])
        result = send(mcp, proxy, write, lambda _, answer=answer: answer)
        if not result.failed and not (is_unreadable(operation, write) and ADMISSION in result.text):
            believed.append(f"{json.dumps(write.body)} gave: {result.text[:150]!r}")
    assert not believed, "Swallowed, but reported as done:\n" + "\n".join(believed)


def is_unreadable(operation, write):
    fields = flattened(write.body or {}).keys()
    return operation in UNREADABLE_OPERATIONS or (write.method == "PATCH" and fields <= UNREADABLE_FIELDS)


def new_writes(project, operation, fields):
    """Make a new object for an operation, and return requests for it: one for each field that can be edited."""
    if operation in ACTIONS_BY_OPERATION:
        return [prepare(project, ACTIONS_BY_OPERATION[operation])]
    if operation in MAKERS_BY_DELETION:
        target = MAKERS_BY_DELETION[operation](project)
        return [Write("DELETE", target.path, None, target.user)]
    target = MAKERS_BY_EDIT[operation](project)
    bodies = [change.body for change in target.changes if change.body.keys() <= fields]
    return [Write(operation.split()[0], target.path, body, target.user) for body in bodies]


def send(mcp, proxy, write, answer_write):
    """Call api_write, while the proxy passes reads on and leaves writes to a function."""
    proxy.rule = lambda request: answer_write(request) if request.method == write.method else None
    if write.method == "PATCH" and "body" in (write.body or {}):  # a text must be read before it is replaced
        mcp.api_read(path=readable_path(write.path))
    body = json.dumps(write.body) if write.body else ""
    return mcp.call("api_write", method=write.method, path=write.path, body=body)


def plausible_answer(gitea, write, real, real_answer):
    """Return what the server would answer, going by its answer to a real write to another object."""
    text = real_answer.body.decode()
    if write.method == "POST":
        for old, new in zip(names_in(real), names_in(write), strict=True):
            text = re.sub(rf"\b{re.escape(old)}\b", new, text)
    shown = json.loads(text) if text.strip() else None
    if not isinstance(shown, dict):
        return Answer(real_answer.status, text.encode(), real_answer.headers)
    if write.method == "POST":
        shown |= {name: shown[name] + 100_000 for name in ("id", "number") if isinstance(shown.get(name), int)}
    elif write.method == "PATCH":
        current = gitea.request("GET", readable_path(write.path), user=write.user)
        shown = current.json() if current.is_success else shown
    return Answer.of(with_values(shown, write.body or {}), real_answer.status)


def names_in(write):
    values = [*write.path.split("/"), *flattened(write.body or {}).values()]
    return [value for value in values if isinstance(value, str) and value and not value.isdigit()]


def with_values(shown, sent):
    """Return an object with the values that were sent, wherever it shows a field in the same form."""
    merged = dict(shown)
    for name, value in sent.items():
        if isinstance(value, dict) and isinstance(shown.get(name), dict):
            merged[name] = with_values(shown[name], value)
        elif type(value) is type(shown.get(name)) and name not in ("labels", "assignees"):
            merged[name] = value
    return merged
