import base64
import re

import pytest
from inline_snapshot import snapshot
from samples import PNG, add_lfs_file, add_link, make_executable, numbered

from lab.proxy import Seen

LONG_LINE = "é" * 700_000


@pytest.fixture(scope="module")
def tree(new_project):
    project = new_project()
    project.commit(
        {
            "hello.txt": "héllo\n",
            "crlf.txt": "one\r\ntwo",
            "latin1.txt": b"caf\xe9\n",
            "empty.txt": "",
            "a#b%20 c.md": "odd\n",
            "page.html": "<html><body>Sign in</body></html>\n",
            "run.sh": "true\n",
            "logo.png": PNG,
            "data.bin": b"\0\1\2",
            "long.txt": numbered(120_000),
            "minified.js": f"{LONG_LINE}\nend\n",
            "dev/hello.txt": "in the folder\n",
            "src/a/deep.py": "pass\n",
        }
    )
    make_executable(project, "run.sh")
    add_link(project, "link", "120000", "hello.txt")
    add_link(project, "module", "160000", "1" * 40)
    project.push({})
    project.git("tag", "twin")
    project.push({"hello.txt": "on dev\n"}, branch="dev")
    project.git("branch", "twin")
    project.git("branch", "fix/a.diff")
    project.publish()
    return project


@pytest.fixture
def mcp(connect, tree):
    return connect(tree)


def test_each_kind_of_file(mcp, steady):
    paths = [
        "hello.txt",
        "crlf.txt",
        "latin1.txt",
        "empty.txt",
        "a#b%20 c.md",
        "page.html",
        "run.sh",
        "data.bin",
        "link",
        "module",
        "./src/",
        "/",
    ]
    assert steady("\n".join(mcp.get_file_contents(path=path) for path in paths)) == snapshot("""\
acme/app hello.txt at main (sha): 1 line, sha SHA
1	héllo
acme/app crlf.txt at main (sha): 2 lines, CRLF, sha SHA
1	one
2	two
acme/app latin1.txt at main (sha): 1 line, probably encoded as cp1252, sha SHA
1	café
acme/app empty.txt at main (sha): 0 lines, sha SHA
acme/app a#b%20 c.md at main (sha): 1 line, sha SHA
1	odd
acme/app page.html at main (sha): 1 line, sha SHA
1	<html><body>Sign in</body></html>
acme/app run.sh at main (sha): 1 line, executable, sha SHA
1	true
acme/app data.bin at main (sha): binary, 3 B, sha SHA
acme/app link at main (sha): symlink to hello.txt
acme/app module at main (sha): submodule to commit SHA
acme/app src/ at main (sha): 1 entry
a/
acme/app / at main (sha): 15 entries
dev/
src/
a#b%20 c.md (4 B)
crlf.txt (8 B)
data.bin (3 B)
empty.txt (0 B)
hello.txt (7 B)
latin1.txt (5 B)
link (symlink)
logo.png (69 B)
long.txt (1.3 MB)
minified.js (1.4 MB)
module (submodule)
page.html (34 B)
run.sh (5 B)\
""")


def test_a_name_with_a_question_mark(project, connect):
    project.api("POST", "/contents/a%23b%3F.md", {"content": "aGk="})
    assert connect(project).rows("get_file_contents", path="a#b?.md") == ["1\thi"]


def test_an_image_is_shown(mcp, connect, tree):
    image = mcp.call("get_file_contents", path="logo.png").raw.content[0]
    assert (image.mime_type, base64.b64decode(image.data)) == ("image/png", PNG)
    assert "over GITEA_MAX_INLINE" in connect(tree, max_inline_attachment_bytes=10).get_file_contents(path="logo.png")


def test_lfs_is_followed(project, connect):
    add_lfs_file(project, "big.dat", "the real data\n")
    assert connect(project).rows("get_file_contents", path="big.dat") == ["1\tthe real data"]


@pytest.mark.parametrize(
    ("ref", "text"),
    [
        ("dev", "on dev"),
        ("refs/heads/dev", "on dev"),
        ("twin", "on dev"),
        ("refs/tags/twin", "héllo"),
        ("dev~1", "héllo"),
        ("fix/a.diff", "on dev"),
    ],
)
def test_refs(mcp, ref, text):
    assert mcp.rows("get_file_contents", path="hello.txt", ref=ref) == [f"1\t{text}"]


def test_a_folder_is_not_taken_for_the_branch_of_its_name(mcp):
    assert mcp.rows("get_file_contents", path="dev/hello.txt") == ["1\tin the folder"]


def test_what_is_not_there_is_named_with_the_nearest(mcp, steady):
    wrong = [
        {"ref": "mian"},
        {"ref": ".."},
        {"path": "src/a/depe.py"},
        {"path": "src/b/c.py"},
        {"path": "Lib/hello.txt"},
        {"ref": "main..dev"},
        {"path": "a/../b"},
        {"start_line": 5},
        {"start_line": 2, "end_line": 1},
    ]
    assert [
        steady(mcp.fails("get_file_contents", **{"path": "hello.txt"} | arguments)) for arguments in wrong
    ] == snapshot(
        [
            'NOT_FOUND: acme/app has no branch, tag or commit "mian". Nearest: main. Choices: dev, fix/a.diff, main, twin.',
            'INVALID: "refs/heads/.." cannot be part of a path: empty, . and .. are refused.',
            'NOT_FOUND: acme/app has no "src/a/depe.py" at main (sha). Nearest: src/a/deep.py. get_repository_tree finds paths.',
            'NOT_FOUND: acme/app has no "src/b/c.py" at main (sha). Nearest: src/a. get_repository_tree finds paths.',
            'NOT_FOUND: acme/app has no "Lib/hello.txt" at main (sha). Nearest: hello.txt, long.txt. Choices: a#b%20 c.md, crlf.txt, data.bin, dev, empty.txt, hello.txt, latin1.txt, link, logo.png, long.txt, minified.js, module, page.html, run.sh, src. get_repository_tree finds paths.',
            'INVALID: "main..dev" is a range, not a ref. Use compare_commits with base and head.',
            'INVALID: ".." cannot be part of a path: empty, . and .. are refused.',
            "INVALID: start_line 5 is past the end: it has 1 line.",
            "INVALID: end_line comes before start_line. Swap them.",
        ]
    )


def test_an_empty_repository_says_so(project, connect):
    mcp = connect(project)
    assert "is empty" in mcp.fails("get_file_contents", path="a")
    assert "is empty" in mcp.fails("get_repository_tree")
    assert "no commits yet" in mcp.get_repo()


def test_a_range_of_lines(mcp):
    head, *rows = mcp.get_file_contents(path="long.txt", start_line=100_000, end_line=100_002).split("\n")
    assert "120000 lines" in head
    assert rows == ["100000\tline 100000", "100001\tline 100001", "100002\tline 100002"]


@pytest.mark.parametrize("honours_range", [True, False])
@pytest.mark.slow
def test_a_long_file_comes_whole_for_linear_work(connect, tree, proxy, honours_range):
    if not honours_range:
        proxy.rule = lambda request: proxy.forward(
            Seen("GET", request.path, {"authorization": request.headers["authorization"]}, b"")
        )
    rows = connect(tree, host=proxy.url).rows("get_file_contents", path="long.txt")
    assert rows == [f"{number}\tline {number}" for number in range(1, 120_001)]
    assert sum("/media/" in request.path for request in proxy.seen) <= 4


def test_one_huge_line_comes_whole(mcp):
    rows = mcp.rows("get_file_contents", path="minified.js")
    assert "".join(row.removeprefix("1\t").removeprefix("…") for row in rows[:-1]) == LONG_LINE
    assert rows[-1] == "2\tend"


def test_the_next_page_stays_at_the_commit_of_the_first(project, connect):
    project.push({"a.txt": numbered(400, "old")})
    _, arguments = connect(project, max_output_bytes=2000).call("get_file_contents", path="a.txt").following
    project.push({"a.txt": numbered(400, "new")})
    assert connect(project).rows("get_file_contents", **arguments)[-1] == "400\told 400"


def test_tree(mcp, steady):
    assert steady(mcp.get_repository_tree(glob="{hello.txt,*.py}")) == snapshot("""\
acme/app at main (sha): 3 of 15 files
dev/hello.txt (14 B)
hello.txt (7 B)
src/a/deep.py (5 B)\
""")


def test_a_tree_of_many_pages(new_project, odd_gitea, connect):
    project = new_project(odd_gitea)
    project.push({f"d{number % 3}/f{number}.txt": "x" for number in range(23)})
    assert [row.split()[0] for row in connect(project).rows("get_repository_tree")] == project.git("ls-files").split()


def test_several_files_are_read_at_once(project, connect):
    long = [f"line {number}" for number in range(1, 3_001)]
    project.push({"a.txt": "one\n", "long.txt": "\n".join(long), "src/b.py": "two\n", "bin": b"\0"})
    mcp = connect(project, max_output_bytes=6_000)
    text = "\n".join(
        mcp.pages("get_file_contents", paths=["a.txt", "gone.txt", "long.txt", "bin", "src/b.py", "./a.txt"])
    )
    assert "5 paths. Not read: gone.txt" in text and "binary" in text
    assert re.findall(r"^\d+\t(.*)", text, re.MULTILINE) == ["one", *long, "two"]
    assert mcp.fails("get_file_contents", paths=["x", "y"]).startswith("NOT_FOUND")


def test_a_next_line_can_stand_between_single_quotes(new_project, connect):
    project, name = new_project(), "it's $(here).txt"
    project.push({name: "a line\n" * 5_000})
    result = connect(project).call("get_file_contents", path=name)
    assert "'" not in result.text.rpartition("\n")[2] and name in result.following[1].values()
