import json
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from gitea_mcp_py.setup.jsonc import NotEditable, parse, with_value

GAPS = st.sampled_from(["", " ", "\n", "\r\n\t", '// "servers": {,}\n', "/* } \n ,] */", "/**/"])
KEYS = st.sampled_from(["servers", "gitea", "a//b", 'q"/*', "é"])
VALUES = st.recursive(
    st.none() | st.integers() | KEYS | st.just(",}\\"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
)
ENTRY = {"command": "C:\\bin\\é", "args": []}


def written(draw, value):
    if isinstance(value, dict):
        brackets, parts = (
            "{}",
            [f"{draw(GAPS)}{json.dumps(key)}{draw(GAPS)}:{written(draw, inner)}" for key, inner in value.items()],
        )
    elif isinstance(value, list):
        brackets, parts = "[]", [written(draw, inner) for inner in value]
    else:
        return draw(GAPS) + json.dumps(value) + draw(GAPS)
    trailing = "," if parts and draw(st.booleans()) else ""
    return draw(GAPS) + brackets[0] + ",".join(parts) + trailing + draw(GAPS) + brackets[1] + draw(GAPS)


@given(
    st.dictionaries(KEYS, VALUES, max_size=3),
    st.none() | st.dictionaries(KEYS, VALUES, max_size=3),
    st.booleans(),
    st.data(),
)
def test_an_edit_sets_one_value_and_only_inserts(others, servers, bom, data):
    document = {key: value for key, value in others.items() if key != "servers"} | (
        {} if servers is None else {"servers": servers}
    )
    text = "\ufeff" * bom + written(data.draw, document)
    assert parse(text) == document
    edited = with_value(text, ["servers", "gitea"], ENTRY)
    assert parse(edited) == document | {"servers": (servers or {}) | {"gitea": ENTRY}}
    assert with_value(edited, ["servers", "gitea"], ENTRY) == edited
    if "gitea" not in (servers or {}):
        assert any(edited.startswith(text[:at]) and edited.endswith(text[at:]) for at in range(len(text)))


@given(
    st.lists(st.sampled_from([*'{}[],:"\\\n\r 1\ufeff\xa0', "//", "/*", "*/", '"servers"', '"servers":{}'])).map(
        "".join
    )
)
def test_any_text_is_edited_or_refused(text):
    with suppress(NotEditable):
        parse(text)
        assert parse(with_value(text, ["other"], 1))["other"] == 1


def test_a_file_of_comments_alone():
    assert with_value("// nothing yet", ["a", "b"], 1) == '// nothing yet\n{\n  "a": {\n    "b": 1\n  }\n}\n'
