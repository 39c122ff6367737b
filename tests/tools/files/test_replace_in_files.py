"""replace_in_files changes exactly the matches. Its patterns are compared with Python's own on generated text."""

import random
import re

import pytest
from samples import PNG
from steps import put

from gitea_mcp_py.errors import Failure
from gitea_mcp_py.text.replacing import Replacer

pytestmark = pytest.mark.exhaustive

FILES = {
    "crlf.txt": b"\xef\xbb\xbfuser = 1\r\nusername = user\r\nend",
    "script.sh": "größe_user user üuser\n".encode(),
    "wide.txt": "user\r\n".encode("utf-16"),
    "logo.png": PNG + b"user",
    "big.bin": f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 5\n".encode(),
}


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        (r"\bмир\b", "X"),  # noqa: RUF001
        (r"(\w+)=(\w*)", r"\2=\1"),
        (r"^\s*", ">"),
        (r"a$", ""),
        (r"\Bb", r"\\"),
        (r"(?P<x>é+)\b", r"\g<x>!"),
    ],
)
def test_generated_lines_change_as_with_pythons_own_patterns(pattern, replacement):
    choice = random.Random(1)
    lines = [
        "".join(choice.choices(["a", "b", "é", "мир", " ", "=", "_", "-"], k=choice.randrange(9))) for _ in range(400)
    ]
    replacer = Replacer(pattern, replacement, regex=True, whole_word=False)
    for line_end in ("\n", "\r\n"):
        expected = "".join(re.sub(pattern, replacement, line) + line_end for line in lines)
        assert replacer.apply("".join(line + line_end for line in lines).encode()).text.decode() == expected


@pytest.mark.parametrize(
    ("text", "replacement", "earlier", "message"),
    [
        (b"," * 1_000, "x" * 100_000, 0, "larger than 15.0 MB"),
        (b"a,b\n" * 1_000, "x" * 100_000, 0, "larger than 15.0 MB"),
        (b",\n" * 11, ";", 99_990, "over 100000 replacements"),
    ],
    ids=["in one line", "in many lines", "with other files"],
)
def test_a_replacement_stops_as_soon_as_it_is_too_large(text, replacement, earlier, message):
    with pytest.raises(Failure, match=message):
        Replacer(",", replacement, regex=False, whole_word=False).apply(text, earlier)


def test_every_other_byte_stays_and_what_is_skipped_is_said(mcp, project):
    project.push(FILES)
    change = {"pattern": "user", "replacement": "account", "message": "Rename", "branch": "main"}
    assert "7 replacements in 3 files, 3 of them inside longer words" in mcp.replace_in_files(**change, dry_run=True)
    shown = mcp.replace_in_files(**change, whole_word=True, dry_run=True)
    assert "crlf.txt:2:username = account" in shown and "1 binary, 1 in LFS" in shown
    assert len(project.get("/commits")) == 1

    assert "4 replacements in 3 files, and 3 inside longer words left alone" in mcp.replace_in_files(
        **change, whole_word=True
    )
    assert project.read("crlf.txt") == b"\xef\xbb\xbfaccount = 1\r\nusername = account\r\nend"
    assert project.read("script.sh").decode() == "größe_user account üuser\n"
    assert project.read("wide.txt") == "account\r\n".encode("utf-16")
    assert project.read("logo.png") == FILES["logo.png"] and len(project.get("/commits")) == 2


def test_nothing_is_written_that_the_dry_run_did_not_show(mcp, project):
    project.push({"a": "debug()\n"})
    change = {"pattern": "debug()", "replacement": "", "message": "Tidy", "branch": "main"}
    mcp.replace_in_files(**change, dry_run=True)
    head = put(project, {"b": "keep debug() here\n"})
    assert "changed since the dry run" in mcp.fails("replace_in_files", **change)
    assert "no group" in mcp.fails("replace_in_files", **change | {"replacement": "$2", "regex": True})
    assert project.head() == head
    mcp.replace_in_files(**change, glob="a")
    assert project.read("a") == b"\n"


@pytest.mark.parametrize("to", [{"branch": "main"}, {"new_branch": "rename"}], ids=lambda to: next(iter(to)))
@pytest.mark.parametrize("regex", [False, True], ids=["literal", "regex"])
def test_another_pattern_under_the_same_message_is_replaced_too(mcp, project, to, regex):
    project.push({"a": "import oldlib\nOldLib()\n"})
    change = {"message": "Rename", "regex": regex, **to}
    mcp.replace_in_files(pattern="oldlib", replacement="oldlib2", **change)
    assert "a:2:NewLib()" in mcp.replace_in_files(pattern="OldLib", replacement="NewLib", **change, dry_run=True)
    mcp.replace_in_files(pattern="OldLib", replacement="NewLib", **change)
    assert project.read("a", *to.values()) == b"import oldlib2\nNewLib()\n"


@pytest.mark.parametrize(
    ("pattern", "replacement", "regex", "result"),
    [
        ("foo", "foo_bar", False, b"  foo_bar=x\n"),
        ("foo=x", "foo=x\nbar=y", False, b"  foo=x\nbar=y\n"),
        ("  ", "    ", False, b"    foo=x\n"),
        (r"(\w+)=(\w+)", r"\2=\1", True, b"  x=foo\n"),
    ],
)
def test_a_repeat_changes_nothing_whatever_its_message(mcp, project, pattern, replacement, regex, result):
    project.push({"a": "  foo=x\n"})
    change = {"pattern": pattern, "replacement": replacement, "regex": regex, "branch": "main"}
    mcp.replace_in_files(**change, message="First")
    head = put(project, {"other": "1\n"})
    assert "already done" in mcp.replace_in_files(**change, message="Second")
    assert (project.head(), project.read("a")) == (head, result)

    put(project, {"b": "  foo=x\n"})
    mcp.replace_in_files(**change, message="First")
    assert (project.read("a"), project.read("b")) == (result, result)


def test_a_branch_is_not_continued_if_it_is_anothers_or_lacks_new_matches(mcp, project):
    project.push({"a": "old\n"})
    change = {"pattern": "old", "replacement": "new", "message": "Rename"}
    theirs = put(project, {"b": "b\n"}, new_branch="theirs")
    assert "theirs already exists" in mcp.fails("replace_in_files", **change, new_branch="theirs")
    assert project.head("theirs") == theirs

    mcp.replace_in_files(**change, new_branch="ours")
    put(project, {"unrelated": "1\n"})
    assert "already done" in mcp.replace_in_files(**change, new_branch="ours")
    put(project, {"late": "old\n"})
    assert 'has gained a match in "late"' in mcp.fails("replace_in_files", **change, new_branch="ours")


def test_a_repeat_does_not_shorten_a_run_of_the_pattern_again(mcp, project):
    project.push({"a": "../../../lib\n"})
    for _ in range(2):
        mcp.replace_in_files(pattern="../../", replacement="../", message="Move up", branch="main")
    assert project.read("a") == b"../../lib\n"


def test_a_text_that_only_looks_replaced_gets_its_further_step_once(mcp, project):
    project.push({"a.md": "[x](../a.md) [y](../../b.md)\n"})
    for _ in range(2):
        mcp.replace_in_files(pattern="](../", replacement="](../../", message="Move down", branch="main")
    assert project.read("a.md") == b"[x](../../a.md) [y](../../../b.md)\n"


def test_a_corrected_replacement_is_not_called_done(mcp, project):
    project.push({"a": "py 3.12\n"})
    change = {"message": "Upgrade", "new_branch": "up"}
    mcp.replace_in_files(pattern="3.12", replacement="3.31", **change)
    assert "in another way" in mcp.fails("replace_in_files", pattern="3.12", replacement="3.13", **change)
    mcp.replace_in_files(pattern="3.31", replacement="3.13", **change)
    assert "already done" in mcp.replace_in_files(pattern="3.12", replacement="3.13", **change)
    assert project.read("a", "up") == b"py 3.13\n"
