"""The whole OAuth flow, with the SDK's client on the real Gitea."""

import re
from contextlib import contextmanager
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import httpx
import httpx2
import pytest
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientInformationFull, OAuthClientMetadata

from lab.project import eventually
from lab.server import running_gitea
from lab.session import connected, serving_http

pytestmark = pytest.mark.slow

REDIRECT = "http://127.0.0.1:9/callback"
LIST_TOOLS = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


class Storage:
    def __init__(self, client_id):
        self.tokens = None
        self.client = OAuthClientInformationFull(
            client_id=client_id, redirect_uris=[REDIRECT], token_endpoint_auth_method="none"
        )

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


def grant_in_a_browser(gitea, address):
    """Signs in as the member and presses the button. Gives the query with which Gitea sends the browser back."""
    with httpx.Client(base_url=gitea.url, trust_env=False) as browser:
        browser.post("/user/login", data={"user_name": "member", "password": gitea.password})
        form = dict(re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', browser.get(address).text))
        back = browser.post("/login/oauth/grant", data=form | {"granted": "true"}).headers["location"]
    return dict(parse_qsl(urlsplit(back).query))


def register_application(gitea):
    application = {"name": "MCP", "confidential_client": False, "redirect_uris": ["http://127.0.0.1/callback"]}
    return gitea.api("POST", "/user/applications/oauth2", application, user="siteadmin")["client_id"]


@contextmanager
def signed_in_through(gitea, url, client_id):
    storage = Storage(client_id)
    asked = []

    async def open_browser(address):
        asked.append(address)

    async def come_back():
        return AuthorizationCodeResult(**grant_in_a_browser(gitea, asked[-1]))

    metadata = OAuthClientMetadata(redirect_uris=[REDIRECT], token_endpoint_auth_method="none")
    http = httpx2.AsyncClient(auth=OAuthClientProvider(url, metadata, storage, open_browser, come_back), timeout=60)
    with connected(streamable_http_client(url, http_client=http)) as mcp:
        yield SimpleNamespace(mcp=mcp, storage=storage, asked=asked)
        mcp.portal.call(http.aclose)


def post(url, token=""):
    authorization = {"Authorization": token} if token else {}
    return httpx.post(url, json=LIST_TOOLS, headers={"Accept": "application/json, text/event-stream", **authorization})


def test_discovery_pkce_a_call_expiry_and_refresh(new_project):
    with running_gitea("[oauth2]\nACCESS_TOKEN_EXPIRATION_TIME = 4\n") as gitea:
        project = new_project(gitea)
        with (
            serving_http({"GITEA_HOST": gitea.url}, "-oauth", "-S", "issue") as url,
            signed_in_through(gitea, url, register_application(gitea)) as user,
        ):
            query = dict(parse_qsl(urlsplit(user.asked[0]).query))
            assert query["code_challenge_method"] == "S256"
            assert "write:issue" in query["scope"].split() and "admin" not in query["scope"]
            user.mcp.create_issue(repo=project.name, title="Signed in")
            assert project.get("/issues/1")["user"]["login"] == "member"

            first = user.storage.tokens.access_token
            eventually(lambda: post(url, f"Bearer {first}").status_code == 401)
            assert "Signed in" in user.mcp.list_issues(repo=project.name)
            assert user.storage.tokens.access_token != first and len(user.asked) == 1


def test_a_missing_or_rejected_token_is_challenged(gitea):
    variables = {"GITEA_HOST": gitea.url, "GITEA_MCP_OAUTH": "true"}
    with serving_http(variables, "-oauth-public-url", "https://mcp.example.com") as url:
        for token in ("", "Bearer wrong", "Basic YTpi"):
            answer = post(url, token)
            assert answer.status_code == 401
            assert "https://mcp.example.com/.well-known/oauth-protected-resource" in answer.headers["www-authenticate"]
        assert post(url, f"token {gitea.tokens['member']}").status_code == 200
        metadata = httpx.get(url.replace("/mcp", "/.well-known/oauth-protected-resource")).json()
    assert metadata["resource"] == "https://mcp.example.com/mcp"
    assert [server.rstrip("/") for server in metadata["authorization_servers"]] == [gitea.url]


def test_users_can_still_sign_in_after_the_settings_change(new_project):
    """Gitea refuses a second grant to the same application if its scopes differ from the first."""
    with running_gitea() as gitea:
        project, client_id = new_project(gitea), register_application(gitea)
        with (
            serving_http({"GITEA_HOST": gitea.url}, "-oauth", "--read-only") as url,
            signed_in_through(gitea, url, client_id) as user,
        ):
            assert "create_issue" not in [tool.name for tool in user.mcp.ask("list_tools").tools]
        with serving_http({"GITEA_HOST": gitea.url}, "-oauth") as url, signed_in_through(gitea, url, client_id) as user:
            user.mcp.create_issue(repo=project.name, title="Signed in again")
        assert project.get("/issues/1")["title"] == "Signed in again"
