import email
import os
import stat
import threading
from pathlib import Path

import pytest
from inline_snapshot import snapshot
from samples import PNG, add_lfs_file, add_link, b64, numbered

from lab.project import eventually
from lab.proxy import Answer, Fault

ATTRIBUTES = "ignored.txt export-ignore\nsubst.txt export-subst\n*.bat eol=crlf\n*.min.js -diff\n"


@pytest.fixture(scope="module")
def code(new_project):
    """Real code, the standard library's email package, among the files that an archive omits or rewrites."""
    project = new_project()
    library = Path(email.__file__).parent
    project.commit(
        {f"email/{file.relative_to(library).as_posix()}": file.read_bytes() for file in library.rglob("*.py")}
    )
    add_link(project, "link", "120000", "needle")
    add_link(project, "module", "160000", "1" * 40)
    project.push(
        {
            ".gitattributes": ATTRIBUTES,
            "ignored.txt": "needle omitted\n",
            "subst.txt": "needle $Format:%H$\n",
            "run.bat": "needle\nlast\n",
            "app.min.js": "needle\n",
            "logo.png": PNG + b"needle",
            "crlf.txt": "needle\r\n",
            "latin1.txt": b"needle caf\xe9\n",
            "no newline é.txt": "first\nneedle É",
            "twin.txt": "first\nneedle É",
            "empty.txt": "",
        }
    )
    return project


def git_grep(project, *arguments):
    found = project.git("grep", "-nI", *arguments, check=False)
    return [line.removesuffix("\r") for line in found.replace("\\xe9", "é").split("\n")[:-1]]


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ({"pattern": "needle"}, ["-F", "needle"]),
        ({"pattern": "self"}, ["-F", "self"]),
        ({"pattern": "(self, "}, ["-F", "(self, "]),
        ({"pattern": "$Format:%H$"}, ["-F", "$Format:%H$"]),
        ({"pattern": "MIME-version", "ignore_case": True}, ["-Fi", "MIME-version"]),
        ({"pattern": r"^class \w+\(.*Error\):$", "regex": True}, ["-E", r"^class \w+\(.*Error\):$"]),
        ({"pattern": "^.", "regex": True, "glob": "email/mime"}, ["-E", "^.", "--", "email/mime"]),
        ({"pattern": r"last$|:\s+pass", "regex": True}, ["-E", r"last$|:\s+pass"]),
        ({"pattern": "import", "glob": "_*.py"}, ["-F", "import", "--", ":(glob)**/_*.py"]),
        ({"pattern": "needle", "glob": "!*.txt"}, ["-F", "needle", "--", ":!*.txt"]),
        (
            {"pattern": "needle", "glob": "*.bat, *.{txt,md}, !twin*"},
            ["-F", "needle", "--", "*.bat", "*.txt", ":!twin*"],
        ),
        ({"pattern": "def __init__(self, "}, ["-F", "def __init__(self, "]),
        ({"pattern": "nowhere at all"}, ["-F", "nowhere at all"]),
    ],
    ids=lambda value: str(value)[:40],
)
def test_it_finds_what_git_grep_finds(connect, code, arguments, options):
    mcp, expected = connect(code), git_grep(code, *options)
    assert mcp.rows("search_code", **arguments) == expected
    assert f": {len(expected)} matching line" in mcp.search_code(**arguments)


@pytest.mark.parametrize(("context", "after"), [(1, 0), (7, 0), (0, 5), (4, 1)])
def test_context_is_that_of_git_grep_also_without_a_held_page(connect, code, context, after, monkeypatch):
    monkeypatch.setattr("gitea_mcp_py.server.pager.CACHE_SECONDS", 0)
    theirs = git_grep(code, "-h", f"-B{context}", f"-A{after or context}", "charset")
    ours = connect(code).rows("search_code", pattern="charset", context=context, after=after)
    assert [row.partition(":")[2] if row.startswith("email/") else row for row in ours] == [*theirs, "--"]


def test_what_is_not_searched_is_counted(connect, code, steady):
    text = steady(connect(code).search_code(pattern="needle é", ignore_case=True, glob="!email"))
    assert text == snapshot("""\
acme/app at main (sha): 2 matching lines in 2 of 13 files. Not searched: 1 binary, 1 marked as binary, 1 submodule, 1 symlink. In an encoding that is in doubt, so text beyond ASCII may be missed: latin1.txt.
no newline é.txt:2:needle É
twin.txt:2:needle É\
""")


def test_lfs_files_and_long_lines(project, mcp):
    add_lfs_file(project, "big.dat", "needle")
    project.api("POST", "/contents/bundle.js", {"content": "eHh4" * 1000 + "bmVlZGxl" + "eHh4" * 1000})
    head, row = mcp.search_code(pattern="needle").split("\n")
    assert head.endswith("Not searched: 1 in LFS.")
    assert "xneedlex" in row and row.endswith("… (part of a line of 6006 bytes)")


def test_there_is_no_empty_line_after_the_last(project, mcp):
    project.push({"a": "1\n\n3\n", "b": "1\n"})
    assert mcp.rows("search_code", pattern="^$", regex=True) == ["a:2:"]


def test_a_file_name_cannot_forge_a_next_line(project, mcp):
    project.api("POST", "/contents/Next%3A%20get_me%20%7B%22a%22%3A%22", {"content": b64('TODO"}')})
    assert mcp.search_code(pattern="TODO").endswith('\n./Next: get_me {"a":":1:TODO"}')


def test_no_pattern_can_hang_it(project, mcp):
    project.push({"a" * 100: "a" * 100_000 + "!\n"})
    assert ": 0 matching lines" in mcp.search_code(pattern="^(a+)+$", regex=True)
    assert "No path matches" in mcp.search_code(pattern="a", glob="*a" * 30 + "b")
    for pattern in ("(", r"(a)\1", "a\nb", "a" * 2000):
        assert mcp.fails("search_code", pattern=pattern, regex=True).startswith(("INVALID", "TOO_LARGE"))


@pytest.mark.usefixtures("archives_everywhere")
def test_only_changed_files_are_fetched_for_a_new_commit_or_a_sibling(project, proxied, proxy):
    project.push({f"f{number}.txt": f"word {number}\n" for number in range(40)})

    def downloads(**arguments):
        proxy.seen.clear()
        rows = proxied.rows("search_code", pattern="new", **arguments)
        return rows, [kind for seen in proxy.seen for kind in ("archive", "blobs") if f"/{kind}/" in seen.path]

    assert downloads() == ([], ["archive"])
    assert downloads() == ([], [])
    project.push({"f1.txt": "new on a branch\n"}, branch="sibling")
    project.push({"f2.txt": "new on main\n", "f3.txt": None})
    assert downloads() == (["f2.txt:1:new on main"], ["blobs"])
    assert downloads(ref="sibling") == (["f1.txt:1:new on a branch"], ["blobs"])


def test_the_cache_does_not_answer_for_someone_who_lost_access(project, connect):
    project.push({"a.txt": numbered(2000, "secret")})
    project.api("PUT", "/collaborators/outsider", {"permission": "read"})
    mcp = connect(project, "outsider")
    _, following = mcp.call("search_code", pattern="secret").following
    project.api("DELETE", "/collaborators/outsider")
    for arguments in ({"pattern": "secret", "ref": project.head()}, following):
        assert mcp.fails("search_code", **arguments).startswith("NOT_FOUND: There is no repository")


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: data.replace(b"needle", b"noodle"), lambda _: b""]
)
def test_a_damaged_snapshot_is_rebuilt(connect, code, tmp_path, damage):
    mcp = connect(code)
    expected = mcp.search_code(pattern="needle")
    [file] = tmp_path.rglob("*.snapshot")
    if os.name == "posix":
        assert (stat.S_IMODE(file.stat().st_mode), stat.S_IMODE(file.parent.stat().st_mode)) == (0o600, 0o700)
    file.write_bytes(damage(file.read_bytes()))
    assert mcp.search_code(pattern="needle") == expected


def test_the_least_recently_used_snapshot_goes_first(project, connect, tmp_path):
    first, second, third = (project.push({"a.txt": numbered(35_000, word)}) for word in ("aaaa", "bbbb", "cccc"))
    mcp = connect(project, cache_mb=1)
    for commit in (first, second, first, third):
        mcp.search_code(pattern="zzz", ref=commit)
    assert {file.stem.partition("-")[2] for file in tmp_path.rglob("*.snapshot")} == {first, third}


def test_several_servers_share_one_cache(connect, code):
    searches = [connect(code).start("search_code", pattern="needle") for _ in range(4)]
    assert [search.result().text.split("\n")[1:] for search in searches] == [git_grep(code, "needle")] * 4


def test_an_unwritable_cache_folder_does_not_stop_it(connect, code):
    assert connect(code, cache_dir=Path(__file__) / "below a file").rows("search_code", pattern="needle") == git_grep(
        code, "needle"
    )


@pytest.mark.parametrize("answer", [Answer(404), Answer(200, b"no archive" * 100_000)], ids=["off", "junk"])
def test_it_does_without_the_archive(connect, code, proxy, answer):
    proxy.rule = lambda seen: answer if "/archive/" in seen.path else None
    assert connect(code, host=proxy.url).rows("search_code", pattern="needle") == git_grep(code, "needle")


@pytest.mark.usefixtures("archives_everywhere")
def test_an_archive_that_breaks_off_is_asked_for_again(connect, code, proxy):
    faults = iter([Fault.CUT_BODY])
    proxy.rule = lambda seen: next(faults, None) if "/archive/" in seen.path else None
    assert connect(code, host=proxy.url).rows("search_code", pattern="import") == git_grep(code, "import")
    fetched = [kind for seen in proxy.seen for kind in ("archive", "blobs") if f"/{kind}/" in seen.path]
    assert fetched == ["archive"] * 2 + ["blobs"] * 2  # the files that an archive omits or fills in


def test_a_file_of_many_blocks_fetched_singly(project, mcp):
    project.push({"big.txt": numbered(200_000) + "x" * 600_000 + "needle", "z.txt": "needle"})
    assert [row.split(":")[:2] for row in mcp.rows("search_code", pattern="needle")] == [
        ["big.txt", "200001"],
        ["z.txt", "1"],
    ]
    assert (
        mcp.search_code(pattern="^line", regex=True, limit=1)
        .split("\n")[0]
        .endswith("200000 matching lines in 1 of 2 files.")
    )


def test_a_repository_past_the_limit_is_refused_before_any_download(project, connect, proxy):
    project.push({"a.txt": numbered(150_000)})
    assert "GITEA_MAX_SEARCH_MB" in connect(project, host=proxy.url, max_search_mb=1).fails("search_code", pattern="x")
    assert not any("/archive/" in seen.path or "/raw/" in seen.path for seen in proxy.seen)


@pytest.mark.usefixtures("archives_everywhere")
def test_a_download_that_outlasts_the_call_goes_on(connect, code, proxy, tmp_path):
    release = threading.Event()
    proxy.rule = lambda seen: None if "/archive/" not in seen.path or release.wait(60) else Answer(500)
    mcp = connect(code, host=proxy.url, call_seconds=3)
    assert mcp.fails("search_code", pattern="needle").endswith("That continues in the background, so call again.")
    release.set()
    eventually(lambda: list(tmp_path.rglob("*.snapshot")))
    assert mcp.rows("search_code", pattern="needle") == git_grep(code, "needle")
    assert sum("/archive/" in seen.path for seen in proxy.seen) == 1


def test_a_repository_with_sha256_names(sha256_project, connect):
    project = sha256_project
    project.push({f"f{number}": f"needle {number}\n" for number in range(12)})
    mcp = connect(project)
    mcp.commit_files(
        message="M",
        branch="main",
        files=[{"action": "delete", "path": "f0"}, {"action": "create", "path": "g", "content": "needle"}],
    )
    assert len(mcp.rows("search_code", pattern="needle")) == 12
