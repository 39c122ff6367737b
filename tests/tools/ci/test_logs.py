from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gitea_mcp_py.text.patterns import LinePattern
from gitea_mcp_py.tools.ci import log_chunks
from gitea_mcp_py.tools.ci.causes import BUDGET, MARGIN
from gitea_mcp_py.tools.ci.failed_step import LogSplitter
from lab.logs import AFTER, BEFORE, cause_in, excerpt, samples


@pytest.mark.parametrize("sample", samples(), ids=lambda sample: sample.name)
@pytest.mark.parametrize("chunk_bytes", [1 << 20, 5_000])
def test_the_cause_of_a_real_failure_is_in_the_excerpt(sample, chunk_bytes, monkeypatch):
    monkeypatch.setattr(log_chunks, "CHUNK_BYTES", chunk_bytes)
    found = excerpt(sample.lines)
    assert sample.cause in found
    assert len(found.encode()) <= BUDGET


@pytest.mark.parametrize(
    "earlier_step",
    [
        ["  ✅  Success - Main lint"],
        ["Failed but continue next step", "  ❌  Failure - Main lint"],
        ["Run Main tag"],
        ["##[error]Process completed with exit code 1.", "Failed but continue next step"],
    ],
)
def test_errors_of_other_steps_are_not_the_cause(earlier_step):
    log = [
        "a.c:1:1: error: tolerated",
        *earlier_step,
        *BEFORE,
        "the tag is missing",
        "  ❌  Failure - Main tag",
        "b.c:1:1: error: in clean-up",
        *AFTER,
    ]
    found = excerpt(log)
    assert "the tag is missing" in found and "tolerated" not in found


def test_a_log_without_any_sign_gives_its_end_and_says_so():
    cause = cause_in([*BEFORE, "last words"])
    assert cause.text.endswith("3001\tlast words") and not cause.is_sure


@pytest.mark.parametrize(
    "report",
    [
        ["CartTest > totals() FAILED", "    org.opentest4j.AssertionFailedError: expected: <3> but was: <4>"],
        ["  Failed Cart.Tests.Totals [3 ms]", "  Error Message:", "   Assert.Equal() Failure", "Actual:   4"],
        ["  1) Cart totals the items", "     Failure/Error: expect(total).to eq(3)", "            got: 4"],
        ["Failure:", "CartTest#test_totals [test/cart_test.rb:9]:", "Expected: 3", "  Actual: 4"],
        ["  1) [chromium] > cart.spec.ts:3:5 > totals", "    Error: expect(locator).toHaveText(expected)", "Got: 4"],
        ["E   assert 'error' == 'ok'", "E     - ok", "Error: expected 200 OK"],
        ["would reformat /build/src/cart.py", "Oh no!", "1 file would be reformatted."],
        ["[ERROR] /build/src/Cart.java:[9,5] cannot find symbol", "  symbol:   variable totl"],
    ],
    ids=["gradle", "xunit", "rspec", "minitest", "playwright", "ends in ok", "black", "maven"],
)
def test_a_report_is_shown_whole_far_from_the_end(report):
    found = excerpt([*BEFORE, *report, *AFTER, "##[error]Process completed with exit code 1."])
    assert [line for line in report if line.strip() not in found] == []
    assert found.endswith("exit code 1.")


def test_the_first_error_is_shown_among_hundreds_that_follow_from_it():
    follow_on = [f"src/use_{number}.c:{number}:1: error: unknown type name 'cart'" for number in range(2_000)]
    found = excerpt([*BEFORE, "src/cart.h:3:1: error: expected ';' after struct", *follow_on])
    assert "expected ';' after struct" in found and found.count("unknown type name") <= 10


def test_a_long_line_keeps_the_message_after_its_path():
    line = f"e: file:///{'workspace/modules/feature/' * 12}View.kt:143:33 Unresolved reference 'total'."
    cause = cause_in([*BEFORE, line, *AFTER])
    assert "View.kt:143:33 Unresolved reference 'total'." in cause.text and cause.is_sure


@pytest.mark.parametrize(
    "line", ["./main.go:9:2: declared and not used: total", "src/cart.py:3:1: F401 `os` imported but unused"]
)
def test_a_compilers_message_is_no_guess(line):
    cause = cause_in([*BEFORE, line, "##[error]Process completed with exit code 1."])
    assert line in cause.text and cause.is_sure


def test_deep_stacks_and_repeats_are_folded():
    frames = [f"\tat org.example.Layer{chr(65 + depth % 26)}{depth}.run(Layer.java:{depth})" for depth in range(200)]
    found = excerpt(["java.lang.IllegalStateException: no cart", *frames, "Caused by: java.io.IOException: full"] * 3)
    assert found.count("no cart") == found.count("Caused by") == 1 and found.count("\tat ") < 20


def test_an_error_before_the_last_lines_is_kept(monkeypatch):
    monkeypatch.setattr(log_chunks, "CHUNK_BYTES", 50_000)
    assert "1\tmain.c:1:1: error: the cause\n2\tdetail" in excerpt(
        ["main.c:1:1: error: the cause", "detail", *BEFORE * 4]
    )


def test_the_times_of_the_failed_step_bound_it():
    log = {1: "a.c:1:1: error: tolerated", 5: "the tag is missing", 9: "b.c:1:1: error: in clean-up"}
    step = LogSplitter(times=(datetime(2026, 1, 2, 3, 4, 4, tzinfo=UTC), datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)))
    chunker = log_chunks.LogChunker(MARGIN)
    chunker.feed("".join(f"2026-01-02T03:04:0{second}.5000000Z {line}\n" for second, line in log.items()).encode())
    step.take(chunker.finish())
    assert step.finish().cause.text == "2\tthe tag is missing"


@given(
    st.lists(st.sampled_from(["hit", "other", ""]), max_size=60),
    st.integers(0, 4),
    st.integers(1, 30),
    st.integers(1, 40),
)
def test_a_search_finds_the_same_however_the_log_is_cut(lines, context, piece, chunk_bytes):
    data, search, chunker = (
        "".join(f"{line}\n" for line in lines).encode(),
        log_chunks.LogSearch(LinePattern("hit"), context, range(99), 99),
        log_chunks.LogChunker(context),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(log_chunks, "CHUNK_BYTES", chunk_bytes)
        for at in range(0, len(data), piece):
            if chunk := chunker.feed(data[at : at + piece]):
                search.take(chunk)
    search.take(chunker.finish())
    near = [
        number for number in range(1, len(lines) + 1) if "hit" in lines[max(number - 1 - context, 0) : number + context]
    ]
    assert [row.text for row in search.rows] == [
        f"{number}{':' if lines[number - 1] == 'hit' else '-'}{lines[number - 1]}" for number in near
    ]
    assert search.count == lines.count("hit")
    assert all(data[: row.at.offset].count(b"\n") + 1 == row.at.line for row in search.rows)
