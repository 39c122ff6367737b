import pytest
from hypothesis import given
from hypothesis import strategies as st

from gitea_mcp_py.errors import Failure
from gitea_mcp_py.text.edits import Edit, apply_edits

AROUND = (
    st.lists(st.binary(max_size=8) | st.sampled_from([b"\n", b"\r\n", b"\r", b"\xef\xbb\xbf", b"\xe9"]))
    .map(b"".join)
    .map(lambda data: data.translate(None, b"<\0\xff"))  # without the edit's own mark, and never binary or UTF-16
)
LINES = st.lists(st.text("ab .*$(", max_size=5), min_size=1, max_size=4)


@given(AROUND, AROUND, LINES, st.text("ab\\1&$", max_size=6), st.sampled_from(["\n", "\r\n"]))
def test_bytes_outside_an_edit_never_change(before, after, lines, new, ending):
    data = before + f"<{ending.join(lines)}>".encode() + after
    assert apply_edits(data, [Edit("<{}>".format("\n".join(lines)), new)], "it") == before + new.encode() + after


@given(LINES, LINES, LINES, st.sampled_from(["\n", "\r\n"]), st.booleans())
def test_new_lines_take_the_ending_of_the_file(before, new, after, ending, final_newline):
    def file(middle):
        return (ending.join([*before, *middle, *after]) + ending * final_newline).encode()

    assert apply_edits(file(["<old>"]), [Edit("<old>", "\n".join(new))], "it") == file(new)


@pytest.mark.parametrize(
    ("data", "edit", "result"),
    [
        (b"a\r\nb\nc\r\n", Edit("b", "1\n2"), b"a\r\n1\n2\nc\r\n"),
        (b"a\r\nb\r\n", Edit("\nb", ""), b"a\r\n"),
        (b"a\r\nb", Edit("b", "b\nc"), b"a\r\nb\r\nc"),
        (b"a\r\nb\r\n", Edit("\r\n", "\n", replace_all=True), b"a\nb\n"),
        (b"x = '\\xe9'", Edit("\\xe9", "\\xe8"), b"x = '\\xe8'"),
    ],
)
def test_line_endings_and_escapes(data, edit, result):
    assert apply_edits(data, [edit], "it") == result


@pytest.mark.parametrize(
    ("data", "edit", "message"),
    [
        (b"aaa", Edit("aa", "b"), "not unique"),
        (b"a", Edit("", "b"), "empty old_string"),
        (b"caf\xe9", Edit("caf", "thé"), "not UTF-8"),
    ],
)
def test_an_edit_that_could_be_read_two_ways_is_refused(data, edit, message):
    with pytest.raises(Failure, match=message):
        apply_edits(data, [edit], "it")
