"""Woodpecker CI for the tests: the real server and agent on loopback, and a replay of real failures.

WOODPECKER_DIR names the folder with woodpecker-server and woodpecker-agent. Steps run on this machine. The clone step
and plugins would be downloaded from outside, so no workflow here has them.
"""

import html
import json
import os
import re
import secrets
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from lab.daemon import running_daemon
from lab.project import Project, eventually
from lab.proxy import WOODPECKER_PATH, Answer, Proxy, Seen
from lab.server import LabGitea, free_port

FAILURES = Path(__file__).parents[1] / "tests" / "data" / "woodpecker"
UNFINISHED = ("created", "pending", "running")


def pipeline_file(*commands: str, when: str = "{event: [push, pull_request]}", more: str = "") -> str:
    """Return a workflow whose one step runs these commands."""
    step = {"name": "test", "image": "sh", "commands": commands}
    return f"skip_clone: true\nwhen: {when}\nsteps: [{json.dumps(step)}]\n{more}"


@dataclass(frozen=True)
class Woodpecker:
    port: int
    tokens: Mapping[str, str]

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}{WOODPECKER_PATH}"


REPLAYED = Woodpecker(1, dict.fromkeys(("owner", "member", "reader"), "replayed-token-for-woodpecker"))


class Pipelines:
    """A repository's project in Woodpecker. It is activated at once, and its requests are steps of a recording."""

    def __init__(self, woodpecker: Woodpecker, project: Project) -> None:
        self.woodpecker, self.project = woodpecker, project
        self.id = self._send("POST", f"/repos?forge_remote_id={project.get()['id']}")["id"]

    def api(self, method: str, path: str, body: object = None) -> Any:
        return self._send(method, f"/repos/{self.id}{path}", body)

    def ended(self, sha: str, event: str = "push", count: int = 1) -> dict[str, Any]:
        """Wait until so many pipelines of a commit have ended or are held, and Gitea knows. Return the last."""

        def last() -> dict[str, Any] | None:
            own = [one for one in self.listed() if (one["commit"], one["event"]) == (sha, event)]
            return own[0] if len(own) == count and own[0]["status"] not in UNFINISHED else None

        pipeline = eventually(last)
        if pipeline["status"] in ("success", "failure"):
            eventually(lambda: {status["status"] for status in self._statuses(pipeline)} == {pipeline["status"]})
        return pipeline

    def listed(self) -> list[dict[str, Any]]:
        return self.api("GET", "/pipelines")

    def _statuses(self, pipeline: dict[str, Any]) -> list[dict[str, Any]]:
        statuses = self.project.get(f"/commits/{pipeline['commit']}/status")["statuses"] or []
        return [status for status in statuses if f"/pipeline/{pipeline['number']}/" in status["target_url"]]

    def _send(self, method: str, path: str, body: object = None) -> Any:
        headers = {"Authorization": f"Bearer {self.woodpecker.tokens['owner']}"}
        answer = self.project.gitea.http.request(method, f"{self.woodpecker.url}/api{path}", json=body, headers=headers)
        return answer.raise_for_status().json() if answer.content else None


@contextmanager
def running_woodpecker(gitea: LabGitea) -> Iterator[Woodpecker]:
    port, grpc, programs = free_port(), f"127.0.0.1:{free_port()}", Path(os.environ["WOODPECKER_DIR"])
    url = Woodpecker(port, {}).url
    client = {"name": "Woodpecker", "redirect_uris": [f"{url}/authorize"], "confidential_client": True}
    application = gitea.api("POST", "/user/applications/oauth2", client)

    def is_up() -> bool:
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/healthz", trust_env=False).is_success
        return False

    with tempfile.TemporaryDirectory(prefix="woodpecker-", ignore_cleanup_errors=True) as folder:
        home, secret = Path(folder), secrets.token_hex(16)

        def environment(**settings: str) -> dict[str, str]:
            ours = {f"WOODPECKER_{name.upper()}": value for name, value in settings.items()}
            return {"PATH": os.environ["PATH"], "HOME": folder, "WOODPECKER_AGENT_SECRET": secret, **ours}

        of_server = environment(
            host=url,
            server_addr=f"127.0.0.1:{port}",
            grpc_addr=grpc,
            open="true",
            disable_version_check="true",
            forge_timeout="30s",
            database_datasource="woodpecker.db?_txlock=immediate&_busy_timeout=20000",  # or a pipeline may be lost
            gitea="true",
            gitea_url=gitea.url,
            gitea_client=application["client_id"],
            gitea_secret=application["client_secret"],
        )
        of_agent = environment(
            server=grpc,
            healthcheck="false",
            max_workflows="4",
            backend="local",
            backend_local_temp_dir=folder,
            agent_config_file=str(home / "agent.conf"),
        )
        server, agent = (str(programs / f"woodpecker-{name}") for name in ("server", "agent"))
        with (
            running_daemon([server], home / "server.log", is_up, cwd=home, env=of_server),
            running_daemon([agent], home / "agent.log", lambda: True, cwd=home, env=of_agent),
        ):
            yield Woodpecker(port, {user: _sign_in(gitea, url, user) for user in REPLAYED.tokens})


def _sign_in(gitea: LabGitea, url: str, user: str) -> str:
    """Let Woodpecker into a user's account, as in a browser, and return that user's token."""
    with gitea.browser(user) as web:
        page = web.get(f"{url}/authorize", follow_redirects=True).text
        hidden = re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', page)
        form = {name: html.unescape(value) for name, value in hidden} | {"granted": "true"}
        web.post("/login/oauth/grant", data=form, follow_redirects=True)
        csrf = re.search(r'WOODPECKER_CSRF = "(.+)"', web.get(f"{url}/web-config.js").text)[1]
        return web.post(f"{url}/api/user/token", headers={"X-Csrf-Token": csrf}).raise_for_status().text


def recorded_failures() -> dict[str, dict[str, Any]]:
    """Return what Woodpecker 3.17 answered for twenty failed pipelines, each with its cause, model-labelled."""
    return {file.stem: json.loads(file.read_bytes()) for file in sorted(FAILURES.glob("*.json"))}


def replay_failure(proxy: Proxy, project: Project, sha: str, failure: Mapping[str, Any]) -> None:
    """Report a recorded pipeline for a commit, and have the proxy answer for Woodpecker below WOODPECKER_PATH."""
    pipeline, repository = failure["pipeline"] | {"commit": sha}, project.get()
    page = f"repos/1/pipeline/{pipeline['number']}"
    known = {"id": 1, "full_name": project.name, "forge_remote_id": str(repository["id"]), "active": True}
    answers = {f"lookup/{project.name}": known, "1": known, f"1/pipelines/{pipeline['number']}": pipeline}
    answers |= {f"1/logs/{pipeline['number']}/{step}": log for step, log in failure["logs"].items()}

    def answer(seen: Seen) -> Answer | None:
        if not seen.path.startswith(WOODPECKER_PATH):
            return None
        path = seen.path.removeprefix(f"{WOODPECKER_PATH}/api/repos/")
        return Answer.of(answers[path]) if path in answers else Answer(404)

    proxy.rule = answer
    for workflow in pipeline["workflows"]:
        state = "success" if workflow["state"] == "success" else "failure"
        context, link = f"ci/woodpecker/push/{workflow['name']}/{workflow['pid']}", f"{page}/{workflow['pid']}"
        project.status(sha, context, state, target_url=f"{proxy.url}{WOODPECKER_PATH}/{link}")
