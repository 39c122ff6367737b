import pytest
from hypothesis import given
from hypothesis import strategies as st

from gitea_mcp_py.git.patterns import LinePattern
from gitea_mcp_py.tools.ci import log_chunks
from lab.logs import AFTER, BEFORE, excerpt, samples


@pytest.mark.parametrize("sample", samples(), ids=lambda sample: sample.name)
@pytest.mark.parametrize("chunk_bytes", [1 << 20, 5_000])
def test_the_cause_of_a_real_failure_is_in_the_excerpt(sample, chunk_bytes, monkeypatch):
    monkeypatch.setattr(log_chunks, "CHUNK_BYTES", chunk_bytes)
    found = excerpt(sample.lines)
    assert sample.cause in found
    assert found.count("\n") < 40


@pytest.mark.parametrize(
    "earlier_step", [["  ✅  Success - Main lint"], ["Failed but continue next step", "  ❌  Failure - Main lint"]]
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


def test_a_log_without_any_sign_gives_its_end():
    assert excerpt([*BEFORE, "last words"]).endswith("3001\tlast words")


@given(
    st.lists(st.sampled_from(["hit", "other", ""]), max_size=60),
    st.integers(0, 4),
    st.integers(1, 30),
    st.integers(1, 40),
)
def test_a_search_finds_the_same_however_the_log_is_cut(lines, context, chunk, chunk_bytes):
    data, search, chunker = (
        "".join(f"{line}\n" for line in lines).encode(),
        log_chunks.LogSearch(LinePattern("hit"), context, range(99), 99),
        log_chunks.LogChunker(context),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(log_chunks, "CHUNK_BYTES", chunk_bytes)
        for at in range(0, len(data), chunk):
            if chunk := chunker.feed(data[at : at + chunk]):
                search.take(chunk)
    search.take(chunker.finish())
    near = [
        number for number in range(1, len(lines) + 1) if "hit" in lines[max(number - 1 - context, 0) : number + context]
    ]
    assert [row.text for row in search.rows] == [
        f"{number}{':' if lines[number - 1] == 'hit' else '-'}{lines[number - 1]}" for number in near
    ]
    assert search.count == lines.count("hit")
    assert all(data[: row.at[0]].count(b"\n") + 1 == row.at[1] for row in search.rows)
