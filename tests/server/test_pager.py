"""The pager alone, on tools that need no Gitea."""

import asyncio
import json
from dataclasses import dataclass

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gitea_mcp_py.errors import Failure
from gitea_mcp_py.output.place import Place
from gitea_mcp_py.output.report import Position, Report, Row, Source
from gitea_mcp_py.server.pager import Pager
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.tool import tool


@dataclass(frozen=True)
class Offset(Position):
    index: int = 0


@dataclass(frozen=True)
class Other(Position):
    index: int = 0


@tool(title="Rows", toolset=None)
async def rows(call: Call, repo: str = "", ref: str = "") -> Report:
    """Stands for any tool that pages."""


class Reader:
    """Follows Next lines over a list that it serves in batches."""

    def __init__(self, items, batch=40, budget=2000, **pin):
        self.items, self.batch, self.budget, self.pin = items, batch, budget, pin
        self.pager, self.runs, self.checked = Pager(budget), 0, []

    async def run(self, numbers):
        self.runs += 1
        start = Offset.read(numbers).index if numbers else 0
        end = start + self.batch
        batch = [Row(text, at=Offset(at)) for at, text in enumerate(self.items[start:end], start)]
        return Report("Head", batch, Offset(end) if end < len(self.items) else None).with_source(
            Place("o/r"), "abc", **self.pin
        )

    async def check(self, source):
        self.checked.append(source)

    def page(self, arguments, caller="me"):
        text = asyncio.run(self.pager.page(rows, arguments, caller, self.run, self.check)).content
        assert len(text.encode()) <= self.budget
        _, *lines = text.split("\n")
        if lines and lines[-1].startswith("Next: "):
            return lines[:-1], json.loads(lines[-1].split(" ", 2)[2])
        return lines, None


def numbered(count, width=100):
    return [f"{number:0{width}}" for number in range(count)]


@given(st.integers(0, 150), st.integers(3, 300), st.integers(1, 60), st.lists(st.booleans(), min_size=1))
def test_each_row_comes_once_whatever_the_batches_and_restarts(count, width, batch, restarts):
    reader, seen, arguments = Reader(numbered(count, width), batch), [], {}
    while arguments is not None:
        if restarts[len(seen) % len(restarts)]:
            reader.pager = Pager(reader.budget)
        lines, arguments = reader.page(arguments)
        seen += lines
    assert seen == reader.items


@given(st.integers(-10, 30))
def test_a_list_that_shifts_is_taken_up_at_the_same_row(shift):
    reader = Reader(numbered(100))
    first, arguments = reader.page({})
    expected = reader.items[len(first)]
    reader.items = ["new"] * shift + reader.items[max(-shift, 0) :]
    reader.pager = Pager(reader.budget)
    assert reader.page(arguments)[0][0] == expected


def test_a_row_that_is_gone_is_a_conflict():
    _, arguments = Reader(numbered(100)).page({})
    with pytest.raises(Failure, match="CONFLICT"):
        Reader(["other"] * 100).page(arguments)


def test_a_held_page_needs_no_run_but_checks_access_and_is_its_callers_alone():
    reader = Reader(numbered(100), batch=100)
    _, arguments = reader.page({})
    reader.page(arguments, caller="another")
    assert (reader.runs, reader.checked) == (2, [])
    reader.page(arguments)
    assert (reader.runs, reader.checked) == (2, [Source(Place("o/r"), "abc")])


def test_the_next_line_states_the_repository_and_the_pins():
    _, arguments = Reader(numbered(100), ref="abc").page({"ref": "main"})
    assert (arguments["repo"], arguments["ref"]) == ("o/r", "abc")


def test_a_pin_that_the_tool_does_not_take_fails_on_the_first_page():
    with pytest.raises(TypeError, match="rows pins branch"):
        Reader([], branch="abc").page({})


def test_a_position_is_read_only_as_its_own_kind():
    assert (Offset.read(Offset(7).numbers), Other.read(Offset(7).numbers)) == (Offset(7), None)
