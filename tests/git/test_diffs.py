import pytest
from hypothesis import given
from hypothesis import strategies as st

from gitea_mcp_py.git.diffs import diff_bytes, format_ranges, parse_diff

FILE = st.lists(
    st.sampled_from([b"a", b"b", b"", b"-- x", b"++ y", b"@@ -1 +1 @@", b"diff --git a/x b/x", b"\\ z", b"\xe9\r"]),
    max_size=25,
)
PIECES = [
    b"diff --git ",
    b"a/x b/x",
    b'"',
    b"\\",
    b"\\777",
    b"\n",
    b"@@ -1,2 +3 @@",
    b"\n@@ ",
    b"+",
    b"-",
    b"\nrename to ",
    b"\nrename from ",
    b"\nnew mode ",
]


@given(FILE, FILE, st.booleans())
def test_every_number_names_that_line_of_its_file(old, new, final_newline):
    diff = diff_bytes(b"\n".join(old) + b"\n", b"\n".join(new) + b"\n" * final_newline)
    for old_number, new_number, line in diff.lines():
        assert not old_number or (old or [b""])[old_number - 1] == line[1:]
        assert not new_number or (new or [b""])[new_number - 1] == line[1:]
    assert diff.added == sum(not old_number and bool(new_number) for old_number, new_number, _ in diff.lines())


@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=3)).map(b"".join))
def test_any_bytes_can_be_read_and_shown(data):
    for file in parse_diff(data):
        assert "\n" not in file.row().text


@pytest.mark.parametrize(
    ("header", "path"),
    [
        (b"a/a b/c b/a b/c", "a b/c"),
        (b'"a/\\303\\251 \\"q\\"\\t" "b/\\303\\251 \\"q\\"\\t"', 'é "q"\t'),
        (b'a/x "b/y\\nz"\nrename from x\nrename to "y\\nz"', "y\nz"),
    ],
)
def test_odd_file_names(header, path):
    assert [file.path for file in parse_diff(b"diff --git " + header + b"\n")] == [path]


def test_a_change_of_line_ending_can_be_seen():
    assert diff_bytes(b"a\r\n", b"a\n").row().body == "@@\n1-a␍\n1+a"
    assert diff_bytes(b"a\r\n", b"b\r\n").row().body == "@@\n1-a\n1+b"


def test_spans():
    assert format_ranges([1, 2, 3, 7, 9, 10]) == "1-3, 7, 9-10"
