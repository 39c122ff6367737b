from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gitea_mcp_py.errors import Failure
from gitea_mcp_py.gitea.addresses import FULL_NAME, parse_remote, repository_at, repository_name

SITE = "https://git.example.com/gitea"


@pytest.mark.parametrize(
    ("address", "name"),
    [
        ("https://git.example.com/gitea/acme/app.git", "acme/app"),
        ("https://me:secret@GIT.example.com:443/gitea/acme/app/pulls/3?x=1#y", "acme/app"),
        ("git.example.com/gitea/acme/app", "acme/app"),
        ("https://git.example.com/gitea/api/v1/repos/acme/app", "acme/app"),
        ("git@git.example.com:acme/app.git", "acme/app"),
        ("ssh://git@git.example.com:2222/acme/my.app.git", "acme/my.app"),
        ("https://git.example.com/acme/app", None),
        ("https://git.example.com:8443/gitea/acme/app", None),
        ("https://git.example.com.evil.test/gitea/acme/app", None),
        ("https://git.example.com@evil.test/gitea/acme/app", None),
        ("git@github.com:acme/app.git", None),
        ("https://git.example.com/gitea/acme/..", None),
        ("C:\\code\\app", None),
    ],
)
def test_the_repository_of_an_address(address, name):
    assert repository_at(address, SITE) == name


def test_the_site_of_a_remote():
    assert parse_remote("http://me@host:3000/sub/acme/app.git").site == "http://host:3000/sub"
    assert parse_remote("ssh://git@host:2222/acme/app.git").site == "https://host"


@given(
    st.lists(
        st.sampled_from(
            [SITE, "git.example.com", "://", "/", ":", "@", "..", ".", "[", "a", "9", " ", "\n", "%2F", "℀"]
        )
        | st.text(max_size=3)
    ).map("".join)
)
def test_any_text_gives_a_safe_name_or_a_refusal(text):
    with suppress(Failure):
        name = repository_name(text, SITE)
        assert FULL_NAME.fullmatch(name) and not {".", ".."} & set(name.split("/"))
