from contextlib import suppress
from urllib.parse import unquote

import httpx
from hypothesis import given
from hypothesis import strategies as st

from gitea_mcp_py.errors import Failure
from gitea_mcp_py.gitea.addresses import split_api_path
from gitea_mcp_py.gitea.http.route import API, Route

SITE = "https://git.example.com"
PIECES = st.sampled_from(
    [
        SITE,
        "/api/v1",
        "/",
        "//",
        ".",
        "..",
        "%2e",
        "%2F",
        "%25",
        "%",
        "?",
        "#",
        "&",
        "=",
        "+",
        ";",
        "\\",
        " ",
        "\n",
        "\0",
        "repos",
        "é",
        "http://[",
    ]
)
TEXT = st.lists(PIECES | st.text(max_size=2), max_size=10).map("".join)


def segments_on_the_wire(route):
    path = httpx.URL(SITE + route.address).raw_path.decode().partition("?")[0]
    return tuple(map(unquote, path.split("/")[3:]))


@given(TEXT)
def test_a_value_is_one_segment_or_refused(value):
    with suppress(Failure):
        assert segments_on_the_wire(API / "branches" / value) == ("branches", value)


@given(TEXT)
def test_what_is_sent_is_what_the_policy_saw(written):
    with suppress(Failure):
        route = Route.parse(*split_api_path(written, SITE))
        assert segments_on_the_wire(route) == route.segments
        assert sorted(httpx.URL(SITE + route.address).params.multi_items()) == sorted(route.query)
