"""Rules on the listed schemas, for providers that make a model fill in every argument."""

import pytest
from sample_calls import MODES, TOOLS


def schemas_in(schema, name):
    yield name, schema
    if "items" in schema:
        yield from schemas_in(schema["items"], f"{name}[]")
    for key, inner in schema.get("properties", {}).items():
        yield from schemas_in(inner, f"{name}.{key}")


@pytest.fixture(scope="module")
def schemas():
    return dict(pair for tool in TOOLS.values() for pair in schemas_in(tool.input_schema, tool.name))


def test_no_schema_has_additional_properties(schemas):
    assert [name for name, schema in schemas.items() if "additionalProperties" in schema] == []


def test_no_enum_holds_an_empty_string(schemas):
    assert [name for name, schema in schemas.items() if "" in schema.get("enum", ())] == []


def test_the_modes_name_only_tools_that_are_listed():
    assert MODES.keys() - TOOLS.keys() == set()
