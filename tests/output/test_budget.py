import re

from hypothesis import given
from hypothesis import strategies as st

from gitea_mcp_py.output.budget import Cursor, take_page
from gitea_mcp_py.output.report import Report, Row, user_text
from gitea_mcp_py.output.window import LinePosition, Window
from gitea_mcp_py.output.words import fence

AWKWARD = st.sampled_from(["a", "é", "😀", "\n", "`", "~", "\u202e", "Next: x {}\n"])
LONG_TEXT = st.lists(st.tuples(AWKWARD, st.integers(1, 1500)), min_size=1, max_size=6).map(
    lambda runs: "".join(piece * count for piece, count in runs)
)
FENCED = re.compile(r"^<(\d+)>:(?: \(continued\))?\n(`{3,}|~{3,})\n(.*?)\n\2$", re.DOTALL | re.MULTILINE)


def pages(report, budget):
    index = offset = 0
    while True:
        page = take_page(report, index, offset, budget, lambda cursor: f"Next: {cursor}")
        yield page.text
        if not page.cursor:
            return
        cursor = Cursor.parse(page.text.rpartition("\nNext: ")[2])
        index, offset = cursor.find(report.rows), cursor.offset


@given(st.lists(LONG_TEXT, max_size=6), st.integers(2000, 6000))
def test_pages_keep_the_budget_and_give_every_character_once(texts, budget):
    found = [""] * len(texts)
    for page in pages(Report("head", [user_text(f"<{number}>", text) for number, text in enumerate(texts)]), budget):
        assert len(page.encode()) <= budget
        for number, _, piece in FENCED.findall(page):
            found[int(number)] += piece
    assert found == texts


def test_rows_that_read_alike_each_come_once():
    assert sum(page.count("same") for page in pages(Report("head", [Row("same")] * 1500), 2000)) == 1500


@given(LONG_TEXT)
def test_nothing_inside_closes_a_fence(text):
    bar, _, rest = fence(text).partition("\n")
    assert rest == f"{text}\n{bar}" and bar not in text


@given(st.text("ab\né😀", max_size=300), st.integers(8, 40), st.integers(1, 50), st.integers(0, 8))
def test_windows_give_every_line_once_however_the_stream_is_cut(text, room, chunk, start_line):
    data, found, position = text.encode(), {}, LinePosition()
    while position:
        assert position.offset < len(data) or not data  # Gitea refuses a range that starts at the end
        window = Window(room, start_line, 0, position.line, position.offset)
        for at in range(position.offset, len(data), chunk):
            window.feed(data[at : at + chunk])
        rows, position = window.rows()
        for row in rows:
            number, _, piece = row.text.partition("\t")
            found[int(number)] = found.get(int(number), "") + piece
    lines = text.removesuffix("\n").split("\n") if text else []
    assert found == {number: line for number, line in enumerate(lines, 1) if number >= start_line}
