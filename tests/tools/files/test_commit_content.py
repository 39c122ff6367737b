"""A commit stores what git would store, and is refused only where it would do harm."""

import json

import pytest
from samples import b64
from steps import create, edit, is_write, new_branch, put, unique

pytestmark = pytest.mark.exhaustive

ATTRIBUTES = "*.bat text eol=crlf\n*.md text=auto\n*.raw -text\nassets/** filter=lfs diff=lfs merge=lfs -text\n"
LARGE = {"one-line.json": "0123456789" * 30_000, "three-lines.js": ("x" * 100_000 + "\n") * 3}
WIDE = {
    "little.txt": ("UTF-16", "\ufeffversion = 1\r\n".encode("utf-16-le")),
    "big.txt": ("UTF-16", "\ufeffversion = 1\r\n".encode("utf-16-be")),
    "wider.txt": ("UTF-32", "\ufeffversion = 1\r\n".encode("utf-32-le")),
}
LFS = {"assets/a.dat": "first\n", "assets/deep/b.dat": "second\n"}


@pytest.fixture(scope="module")
def project(new_project):
    project = new_project()
    project.push(
        {".gitattributes": ATTRIBUTES, "a": "A\n", "b": "B\n", "dir/x": "X\n", "old.bat": "echo 0\n"}
        | {f"many/{number}": f"{number}\n" for number in range(31)}
        | {path: content for path, (_, content) in WIDE.items()}
        | LARGE
    )
    put(project, LFS)
    return project


@pytest.fixture
def branch(project):
    return new_branch(project)


def blobs(project, branch):
    pages = (project.get(f"/git/trees/{branch}?recursive=true&page={page}")["tree"] or [] for page in (1, 2))
    return {entry["path"]: entry["sha"] for page in pages for entry in page if entry["type"] == "blob"}


def raw(project, path, branch):
    return project.get(f"/raw/{path}?ref={project.head(branch)}")


def overwrite(project, path, content):
    return {"action": "overwrite", "path": path, "content": content, "sha": project.get(f"/contents/{path}")["sha"]}


def rename(path, new_path):
    return {"action": "rename", "path": path, "new_path": new_path}


def delete(path):
    return {"action": "delete", "path": path}


@pytest.mark.parametrize("count", [30, 31, 1000])
def test_more_files_than_gitea_echoes(project, mcp, branch, count):
    files = [create(f"new/{number}", f"{number}\n") for number in range(count)]
    mcp.commit_files(message="M", branch=branch, files=files)
    assert sum(path.startswith("new/") for path in blobs(project, branch)) == count
    assert project.read(f"new/{count - 1}", branch) == f"{count - 1}\n".encode()


def test_a_folder_of_more_files_than_gitea_echoes_is_renamed(project, mcp, branch):
    before = blobs(project, branch)
    mcp.commit_files(message="M", branch=branch, files=[rename("many", "moved")])
    assert blobs(project, branch) == {path.replace("many/", "moved/"): sha for path, sha in before.items()}


def test_wrong_bytes_in_a_file_that_gitea_does_not_echo_are_noticed(project, proxied, proxy, branch):
    def garble_the_last(seen):
        if is_write(seen):
            body = json.loads(seen.body)
            next(file for file in body["files"] if file["path"] == "new/30")["content"] = b64("garbled")
            seen.body = json.dumps(body).encode()

    proxy.rule = garble_the_last
    files = [create(f"new/{number:02}") for number in range(31)]
    error = proxied.fails("commit_files", message="M", branch=branch, files=files)
    assert error.startswith("PARTIAL") and "new/30" in error
    assert project.read("new/30", branch) == b"garbled"


@pytest.mark.parametrize("path", LARGE)
def test_losing_most_bytes_needs_allow_shrink_however_few_the_lines(project, mcp, branch, path):
    start = "".join(line[: len(line) * 7 // 30] + "\n" for line in LARGE[path].splitlines())
    commit = {"message": "M", "branch": branch, "files": [overwrite(project, path, start)]}
    assert "allow_shrink" in mcp.fails("commit_files", **commit)
    assert project.head(branch) == project.head()

    list(mcp.pages("get_file_contents", path=path))
    mcp.commit_files(**commit, allow_shrink=True)
    assert project.read(path, branch).decode() == start


def test_a_long_line_may_be_replaced_by_one_as_long(project, mcp, branch):
    content = LARGE["one-line.json"][::-1]
    list(mcp.pages("get_file_contents", path="one-line.json"))
    mcp.commit_files(message="M", branch=branch, files=[overwrite(project, "one-line.json", content)])
    assert project.read("one-line.json", branch).decode() == content


@pytest.mark.parametrize("path", WIDE)
def test_an_edit_of_wide_characters_keeps_their_encoding(project, mcp, branch, path):
    mcp.commit_files(message="M", branch=branch, files=[edit(path, "1", "10")])
    encoding = WIDE[path][0].lower()
    assert project.read(path, branch).decode(encoding) == project.read(path).decode(encoding).replace("1", "10")
    assert project.read(path, branch)[:2] == project.read(path)[:2]


def test_a_file_of_wide_characters_can_be_renamed(project, mcp, branch):
    mcp.commit_files(message="M", branch=branch, files=[rename("little.txt", "moved.txt")])
    assert project.read("moved.txt", branch) == WIDE["little.txt"][1]


@pytest.mark.parametrize("order", [1, -1], ids=["files first", "attributes first"])
def test_a_renamed_lfs_folder_keeps_its_pointers(project, mcp, branch, order):
    files = [rename("assets", "media"), edit(".gitattributes", "assets/", "media/")]
    mcp.commit_files(message="M", branch=branch, files=files[::order])
    for path, content in LFS.items():
        moved = path.replace("assets", "media")
        assert raw(project, moved, branch) == raw(project, path, "main")
        assert raw(project, moved, branch).startswith(b"version https://git-lfs")
        assert project.read(moved, branch).decode() == content


def test_an_lfs_file_that_is_renamed_under_its_rule_keeps_its_pointer(project, mcp, branch):
    mcp.commit_files(message="M", branch=branch, files=[rename("assets/a.dat", "assets/c.dat")])
    assert raw(project, "assets/c.dat", branch) == raw(project, "assets/a.dat", "main")


@pytest.mark.parametrize("order", [1, -1], ids=["files first", "attributes first"])
def test_a_new_file_follows_the_lfs_rule_of_its_own_commit(project, mcp, branch, order):
    files = [create("models/m.bin", "weights\n"), create("models/.gitattributes", "*.bin filter=lfs -text\n")]
    mcp.commit_files(message="M", branch=branch, files=files[::order])
    assert raw(project, "models/m.bin", branch).startswith(b"version https://git-lfs")
    assert project.read("models/m.bin", branch) == b"weights\n"


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("run.bat", "echo 1\r\necho 2\r\n"),
        ("old.bat", "echo 1\r\n"),
        ("dir/notes.md", "one\r\ntwo\n"),
        ("binary.md", "one\r\n\0"),
        ("kept.raw", "one\r\n"),
        ("no-rule.txt", "one\r\n"),
    ],
)
def test_line_endings_are_stored_as_git_add_stores_them(project, mcp, branch, tmp_path, path, content):
    change = overwrite(project, path, content) if path == "old.bat" else create(path, content)
    mcp.get_file_contents(path="old.bat")
    mcp.commit_files(message="M", branch=branch, files=[change])
    (local := tmp_path / "content").write_bytes(content.encode())
    assert blobs(project, branch)[path] == project.git("hash-object", f"--path={path}", str(local)).strip()


def test_line_endings_follow_a_rule_of_the_same_commit(project, mcp, branch):
    files = [create("win/run.cmd", "echo\r\n"), create("win/.gitattributes", "*.cmd text eol=crlf\n")]
    mcp.commit_files(message="M", branch=branch, files=files)
    assert raw(project, "win/run.cmd", branch) == b"echo\n"


@pytest.mark.parametrize(
    ("files", "stored", "gone"),
    [
        ([delete("a"), rename("b", "a")], {"a": b"B\n"}, ["b"]),
        ([rename("a", "c"), rename("b", "a")], {"c": b"A\n", "a": b"B\n"}, ["b"]),
        ([rename("a", "c"), create("a")], {"c": b"A\n", "a": b"new\n"}, []),
        ([delete("a"), create("a/inner")], {"a/inner": b"new\n"}, ["a"]),
        ([delete("dir"), create("dir")], {"dir": b"new\n"}, ["dir/x"]),
    ],
    ids=["delete and rename", "two renames", "rename and create", "folder for file", "file for folder"],
)
def test_a_path_that_a_commit_frees_can_be_used_in_it(project, mcp, branch, files, stored, gone):
    mcp.commit_files(message="M", branch=branch, files=files)
    assert {path: project.read(path, branch) for path in stored} == stored
    assert blobs(project, branch).keys().isdisjoint(gone)
    assert [parent["sha"] for parent in project.get(f"/git/commits/{branch}")["parents"]] == [project.head()]


@pytest.mark.parametrize(
    "files",
    [[rename("b", "a")], [create("a/inner")], [create("dir")], [delete("a"), rename("b", "a"), create("a")]],
    ids=["rename", "folder over file", "file over folder", "used twice"],
)
def test_a_path_that_is_taken_is_refused(project, mcp, branch, files):
    mcp.fails("commit_files", message="M", branch=branch, files=files)
    assert project.head(branch) == project.head()


@pytest.mark.parametrize("where", ["branch", "new_branch"])
def test_one_who_may_only_read_is_told_how_to_fork(project, connect, where):
    name = "main" if where == "branch" else unique("idea")
    error = connect(project, "reader").fails("commit_files", message="M", files=[create("idea")], **{where: name})
    assert error.startswith("FORBIDDEN") and "fork" in error and "Ask an owner" not in error
    assert not project.has(f"/contents/idea?ref={name}")


def test_a_replacement_that_would_outgrow_the_limit_is_refused(new_project, connect):
    project = new_project()
    tip = project.push({"commas": "," * 60_000})
    edits = [{"old_string": ",", "new_string": "x" * 100_000, "replace_all": True}]
    files = [{"action": "edit", "path": "commas", "edits": edits}]
    assert connect(project).fails("commit_files", message="M", branch="main", files=files).startswith("TOO_LARGE")
    assert project.head() == tip
