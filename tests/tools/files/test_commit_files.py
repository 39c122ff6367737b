import pytest
from inline_snapshot import snapshot
from samples import PNG, add_lfs_file, add_link, b64, make_executable, numbered


def edit(path, old, new, **more):
    return {"action": "edit", "path": path, "edits": [{"old_string": old, "new_string": new}], **more}


def create(path, content="new\n", **more):
    return {"action": "create", "path": path, "content": content, **more}


def modes(project, ref="main"):
    return {
        entry["path"]: entry["mode"]
        for entry in project.get(f"/git/trees/{ref}?recursive=true")["tree"]
        if entry["type"] != "tree"
    }


def test_every_action_in_one_commit(project, mcp, steady):
    project.commit(
        {
            "a.py": "x = 1\n",
            "run.sh": "old\n",
            "same": "s",
            "gone/1": "1",
            "gone/deep/2": "2",
            "docs/a": "a",
            "docs/b": "b",
            "whole": "w\r\n",
        }
    )
    make_executable(project, "run.sh")
    parent = project.push({})
    sha = mcp.get_file_contents(path="whole").split("\n")[0].rpartition(" ")[2]
    text = mcp.commit_files(
        message="Do it all",
        new_branch="work/all",
        files=[
            edit("a.py", "1", "2", content="", new_path=None, sha=""),
            edit("run.sh", "old", "new", action="rename", new_path="bin/run.sh"),
            edit("same", "s", "s"),
            create("text.txt", "aGVsbG8K"),
            create("empty", ""),
            create("logo.png", b64(PNG), encoding="base64"),
            {"action": "delete", "path": "gone/"},
            {"action": "rename", "path": "docs", "new_path": "manual"},
            {"action": "overwrite", "path": "whole", "content": "v\n", "sha": sha},
        ],
    )
    assert steady(text) == snapshot("""\
Committed to acme/app work/all (new) HOST/acme/app/commit/SHA
edit a.py: +1 -1, sha sha
rename run.sh to bin/run.sh: +1 -1, sha sha
unchanged same
create text.txt: +1 -0, sha sha
create empty: +0 -0, sha sha
create logo.png: binary, sha sha
delete gone/: 2 files (gone/1, gone/deep/2)
rename docs to manual: 2 files
overwrite whole: +1 -1, CRLF became LF, sha sha\
""")
    commit = project.get("/git/commits/work%2Fall")
    assert ([p["sha"] for p in commit["parents"]], commit["author"]["login"], project.head()) == (
        [parent],
        "member",
        parent,
    )
    stored = modes(project, commit["sha"])
    assert stored["bin/run.sh"] == "100755"
    assert {path: project.read(path, "work/all") for path in stored} == {
        "a.py": b"x = 2\n",
        "bin/run.sh": b"new\n",
        "same": b"s",
        "text.txt": b"aGVsbG8K",
        "empty": b"",
        "logo.png": PNG,
        "manual/a": b"a",
        "manual/b": b"b",
        "whole": b"v\n",
    }


def test_bytes_outside_an_edit_stay(project, mcp):
    project.push({"crlf": b"\xef\xbb\xbfone\r\ntwo\r\nthree", "latin1": b"caf\xe9\nna\xefve\n"})
    mcp.commit_files(
        message="M", branch="main", files=[edit("crlf", "one\ntwo", "1\n1.5\n2"), edit("latin1", "na\\xefve", "")]
    )
    assert (project.read("crlf"), project.read("latin1")) == (b"\xef\xbb\xbf1\r\n1.5\r\n2\r\nthree", b"caf\xe9\n\n")


def test_an_lfs_file_is_edited_as_its_data(project, mcp):
    add_lfs_file(project, "big.dat", "one two")
    mcp.commit_files(message="M", branch="main", files=[edit("big.dat", "two", "three")])
    assert project.read("big.dat") == b"one three"
    assert project.get("/raw/big.dat").endswith(b"\nsize 9\n")


@pytest.fixture(scope="module")
def guarded(new_project):
    project = new_project()
    project.commit(
        {"a.py": "def one():\n    return 1\n\ndef two():\n    return 1\n", "big.txt": numbered(25_000), "dir/x": "x"}
    )
    add_link(project, "link", "120000", "a.py")
    project.push({})
    project.git("branch", "taken")
    project.publish()
    return project


def test_a_refused_commit_changes_nothing(connect, guarded, steady):
    mcp, before = connect(guarded), guarded.get("/git/refs")
    big = guarded.get("/contents/big.txt")["sha"]
    wrong_files = [
        edit("a.py", "def tow():\n    return 1", "x"),
        edit("a.py", "return 1", "x"),
        edit("b.py", "x", "y"),
        edit("link", "a", "b"),
        edit("a.py", "one", "1", content="all new"),
        create("a.py"),
        create("fine.txt/below"),
        create("fine.txt"),
        create("x.png", "not base64!", encoding="base64"),
        create("../outside"),
        create(".git/config"),
        {"action": "create", "path": "no-content"},
        {"action": "rename", "path": "link", "new_path": "other"},
        {"action": "rename", "path": "a.py", "new_path": "big.txt"},
        {"action": "overwrite", "path": "a.py", "content": "x"},
        {"action": "overwrite", "path": "a.py", "content": "x", "sha": "0" * 40},
        {"action": "overwrite", "path": "big.txt", "content": numbered(25_000)[:70_000], "sha": big},
        {"action": "rename", "path": "a.py", "new_path": "lib/"},
        {"action": "delete", "path": "/"},
        {"action": "delete", "pth": "a.py"},
    ]
    errors = [
        mcp.fails("commit_files", message="M", branch="main", files=[create("fine.txt"), file]) for file in wrong_files
    ]
    wrong_branches = [
        {},
        {"branch": "mian"},
        {"branch": guarded.head()},
        {"new_branch": "taken"},
        {"new_branch": "main"},
        {"branch": "taken", "new_branch": "taken"},
        {"new_branch": "a b"},
        {"new_brnach": "x"},
    ]
    errors += [mcp.fails("commit_files", message="M", files=[create("fine.txt")], **where) for where in wrong_branches]
    assert guarded.get("/git/refs") == before
    assert steady("\n".join(errors)) == snapshot("""\
CONFLICT: Edit 1 of "a.py": old_string is not there, so nothing was changed. The nearest lines:
```
3	
4	def two():
5	    return 1
6	
```
INVALID: Edit 1 of "a.py": old_string is not unique (line 2, 5), so nothing was changed. Add the text around it, or set replace_all.
NOT_FOUND: acme/app has no "b.py" at sha. Nearest: a.py. Choices: a.py, big.txt, dir, link. get_repository_tree finds paths. For a new file, use the action create.
INVALID: "link" is a symlink, which this tool cannot change. Use git.
INVALID: edit of "a.py" takes no content. Whole content goes with create or overwrite; edit takes edits.
CONFLICT: The file "a.py" already exists. Use edit, or overwrite with its sha.
INVALID: "fine.txt" would be both a file and a folder. Rename one.
INVALID: "fine.txt" is changed twice. Put all its edits in one entry of files.
INVALID: The content of "x.png" is not base64. For plain text, leave encoding out.
INVALID: ".." cannot be part of a path: empty, . and .. are refused.
INVALID: ".git/config" is not a path that can be written. Use one like src/app.py.
INVALID: create of "no-content" needs content.
INVALID: "link" is a symlink, which this tool cannot change. Use git.
CONFLICT: The file "big.txt" already exists. Choose another new_path, or delete that one first.
INVALID: overwrite of "a.py" needs the sha that get_file_contents gives. For a part, use edit. For a new file, use create.
CONFLICT: "a.py" has changed since that sha was read. Read it again.
INVALID: That would cut "big.txt" from 25000 lines (264 KB) to 7111 (70 KB). To change a part, use edit. If the cut is meant, set allow_shrink.
INVALID: "lib/" names a folder. Add the file's name.
INVALID: "/" is not a path that can be written. Use one like src/app.py.
INVALID: There is no argument "files[1].pth". Nearest: path. Choices: action, path, content, encoding, edits, new_path, sha, executable, from_ref, file.
INVALID: Give branch (to commit to it) or new_branch (to start one).
NOT_FOUND: acme/app has no branch "mian". Nearest: main. Choices: main, taken. To start one, give new_branch.
INVALID: "SHA" is not a branch. First call create_branch {"repo":"acme/app","branch":"NAME","from_ref":"SHA"}, then commit to that.
CONFLICT: taken already exists. To commit to it, give it as branch alone.
CONFLICT: main already exists. To commit to it, give it as branch alone.
CONFLICT: taken already exists. To commit to it, give it as branch alone.
INVALID: new_branch: "a b" is not a valid name. Use one such as fix/login-2.
INVALID: There is no argument "new_brnach". Nearest: new_branch, branch. Choices: message, files, repo, branch, new_branch, allow_shrink.\
""")


def test_allow_shrink(project, mcp):
    project.push({"big.txt": numbered(200)})
    emptied = {
        "action": "overwrite",
        "path": "big.txt",
        "content": "",
        "sha": project.get("/contents/big.txt")["sha"][:8],
    }
    mcp.get_file_contents(path="big.txt")
    mcp.commit_files(message="M", branch="main", files=[emptied], allow_shrink=True)
    assert project.read("big.txt") == b""


def test_a_change_that_changes_nothing_makes_no_commit(connect, guarded, proxy):
    text = connect(guarded, host=proxy.url).commit_files(
        message="M", new_branch="idle", files=[edit("a.py", "one", "one")]
    )
    assert text.startswith("No commit") and "idle was not created" in text
    assert proxy.writes == []


@pytest.mark.parametrize("where", [{"branch": "main"}, {"new_branch": "start"}])
def test_the_first_commit_of_an_empty_repository(project, mcp, where):
    mcp.commit_files(message="First", files=[create("README.md", "hi")], **where)
    [branch] = where.values()
    assert project.read("README.md", branch) == b"hi"
    assert mcp.rows("get_file_contents", path="README.md") == ["1\thi"]


def test_a_protected_branch_offers_a_new_one(project, mcp):
    project.push({"a": "a"})
    project.api("POST", "/branch_protections", {"rule_name": "main"})
    text = mcp.fails("commit_files", message="M", branch="main", files=[create("b")])
    assert text.startswith("FORBIDDEN: main is protected") and "new_branch" in text
    mcp.commit_files(message="M", new_branch="proposal", files=[create("b")])
    assert project.read("b", "proposal") == b"new\n"


@pytest.mark.slow
def test_ten_parallel_edits_of_one_file_all_land(project, mcp):
    project.push({"list": "".join(f"<{number}>\n" for number in range(10))})
    calls = [
        mcp.start("commit_files", message="Tick", branch="main", files=[edit("list", f"<{number}>", f"[{number}]")])
        for number in range(10)
    ]
    assert [call.result().text for call in calls if call.result().failed] == []
    assert project.read("list").decode() == "".join(f"[{number}]\n" for number in range(10))


def test_commits_from_separate_servers_all_land_once(project, connect):
    project.push({"a": "a"})
    servers = [connect(project) for _ in range(5)]
    calls = [
        mcp.start("commit_files", message="Add", branch="main", files=[create(f"f{number}")])
        for number, mcp in enumerate(servers)
    ]
    assert [call.result().text for call in calls if call.result().failed] == []
    assert (len(modes(project)), len(project.get("/commits"))) == (6, 6)


@pytest.mark.parametrize(
    "change",
    [edit("a", "1", "mine"), {"action": "delete", "path": "a"}, {"action": "rename", "path": "a", "new_path": "b"}],
)
def test_a_push_between_the_read_and_the_write_is_a_conflict(project, proxied, proxy, change):
    project.push({"a": "1\n"})

    def push_first(seen):
        if seen.method == "POST":
            project.push({"a": "1\ntheirs\n"})

    proxy.rule = push_first
    assert proxied.fails("commit_files", message="M", branch="main", files=[change]).startswith(
        "CONFLICT: Someone pushed"
    )
    assert project.read("a") == b"1\ntheirs\n"
