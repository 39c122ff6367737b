"""Each kind of question, as the real Chromium shows it. PAGE_SCREENSHOTS names a folder for pictures of them."""

import os
from pathlib import Path

import pytest

from lab.project import Project

pytestmark = pytest.mark.editors

PASSAGE = "Halvorsen Freight lost 212 invoices when the nightly export stopped at an unterminated quote"
HOSTILE = '<img src=x onerror="document.title=1"></h1><script>document.title=1</script> ' + "W" * 150


@pytest.fixture(scope="module")
def public(gitea):
    private, project = Project(gitea, "billing"), Project(gitea, "sdk", private=False)
    private.issue("Export fails", body=f"{PASSAGE}.")
    private.issue("Renewals", body="Two customers are about to leave.")
    project.issue("CSV export stops early")
    project.issue(HOSTILE, user="outsider", assignees=[])
    project.issue("Release 2.4", assignees=["member"])
    project.api("POST", "/branch_protections", {"rule_name": "main", "required_approvals": 2})
    return project


def ask(kind, mcp, folder):
    """Make the reads that lead to one kind of question, and return the call that raises it."""
    comment = {"number": 1, "body": f"Thanks for the report. We have seen this too: {PASSAGE}.\n\nA fix is coming."}
    if kind == "copy":
        mcp.get_issue(repo="acme/billing", number=1)
    if kind == "steering":
        mcp.get_issue(number=2)
        mcp.get_issue(repo="acme/billing", number=2)
        comment["body"] = "Business is a little slow."
    if kind == "credential":
        comment["body"] = "Log:\n" + "Starting a worker\n" * 30 + "AKIA" + "Q7ZP4M2XW9TB6RKD"
    (folder / "trace.txt").write_bytes(b"x" * 20_000)
    protection = {"path": "/repos/acme/sdk/branch_protections/main", "body": {"required_approvals": 0}}
    secrets = [
        {"method": "PUT", "path": f"/repos/acme/sdk/actions/secrets/{name}", "body": {"data": "x"}} for name in "ABC"
    ]
    return {
        "file": ("upload_attachment", {"number": 1, "name": "trace.txt", "file": str(folder / "trace.txt")}),
        "hostile": ("api_write", {"method": "DELETE", "path": "/repos/acme/sdk/issues/2"}),
        "member": ("api_write", {"method": "DELETE", "path": "/orgs/acme/members/member"}),
        "protection": ("api_write", {"method": "PATCH", **protection}),
        "visibility": ("api_write", {"method": "PATCH", "path": "/repos/acme/billing", "body": {"private": False}}),
        "batch": ("api_write", {"requests": [*secrets, {"method": "DELETE", "path": "/repos/acme/billing"}]}),
    }.get(kind, ("add_comment", comment))


@pytest.mark.parametrize(
    "kind", ["copy", "steering", "credential", "file", "hostile", "member", "protection", "visibility", "batch"]
)
def test_a_question_fits_any_window_and_can_be_refused_by_keyboard(kind, public, connect, browser, chromium, tmp_path):
    mcp = connect(public, "owner", browser=True)
    tool, arguments = ask(kind, mcp, tmp_path)
    call = mcp.start(tool, **arguments)
    backgrounds = set()
    for width, scheme in ((900, "light"), (320, "dark")):
        chromium.visit(browser.page(), width=width, scheme=scheme)
        if folder := os.environ.get("PAGE_SCREENSHOTS"):
            Path(folder, f"{kind}-{scheme}.png").write_bytes(chromium.screenshot())
        backgrounds.add(chromium.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert chromium.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert chromium.evaluate("document.querySelector('.once').getBoundingClientRect().bottom <= innerHeight")
    assert len(backgrounds) == 2
    assert chromium.evaluate("document.querySelectorAll('img, script').length") == 0
    assert ("<img src=x" in chromium.evaluate("document.querySelector('h1').innerText")) == (kind == "hostile")
    if kind == "copy":
        assert chromium.evaluate("document.querySelector('mark').innerText") == PASSAGE

    chromium.press("\ue007", " ")  # keys that were meant for the editor answer nothing
    assert not call.done()
    chromium.choose("Refuse")
    assert "The user has refused" in call.result().text


def test_allowing_by_keyboard_lets_the_call_go_on(public, connect, browser, chromium):
    path = "/repos/acme/sdk/actions/secrets/KEY"
    call = connect(public, "owner", browser=True).start("api_write", method="PUT", path=path, body={"data": "x"})
    chromium.visit(browser.page())
    chromium.choose("Allow once")
    assert "goes on by itself" in chromium.evaluate("document.body.innerText")
    assert not call.result().failed and [one["name"] for one in public.get("/actions/secrets")] == ["KEY"]
