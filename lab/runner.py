"""Runners for Actions: one that executes nothing but speaks the real protocol, and Gitea's own."""

import base64
import hashlib
import itertools
import os
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import yaml

from lab.daemon import running_daemon
from lab.project import Project, eventually

ROWS_PER_REQUEST = 20_000
# The cache server stays off, since it dials a public address when it starts.
REAL_RUNNER_SETTINGS = """\
runner: {{capacity: 4, fetch_interval: 1s, fetch_interval_max: 1s}}
cache: {{enabled: false}}
container: {{docker_host: "-"}}
host: {{workdir_parent: "{home}/work"}}
"""


def workflow(*jobs: str, on: str = "[push]") -> str:
    steps = "    runs-on: lab\n    steps:\n      - run: make\n"
    return f"name: ci\non: {on}\njobs:\n" + "".join(f"  {job}:\n{steps}" for job in jobs)


def registration_token(project: Project) -> str:
    can_post = project.gitea.can("dispatch workflows") and not project.gitea.is_forgejo
    return project.api("POST" if can_post else "GET", "/actions/runners/registration-token")["token"]


class Runner:
    def __init__(self, project: Project) -> None:
        self.gitea = project.gitea
        self._identity: dict[str, str] = {}
        token = registration_token(project)
        about = {"version": "0", "labels": ["lab", "ubuntu-latest"]}
        registered = self.rpc("Register", name="lab", token=token, **about)["runner"]
        self._identity = {"x-runner-uuid": registered["uuid"], "x-runner-token": registered["token"]}
        self.rpc("Declare", **about)

    def rpc(self, method: str, **message: object) -> dict[str, Any]:
        url = f"{self.gitea.url}/api/actions/runner.v1.RunnerService/{method}"
        return self.gitea.http.post(url, json=message, headers=self._identity).raise_for_status().json()

    def take(self) -> "Job":
        """Wait for the next job, and start it."""
        task = eventually(lambda: self.rpc("FetchTask").get("task"))
        return self._job(task)

    def take_all(self) -> list["Job"]:
        """Start every job that is ready now."""
        jobs = []
        while task := self.rpc("FetchTask").get("task"):
            jobs.append(self._job(task))
        return jobs

    def _job(self, task: dict[str, Any]) -> "Job":
        [(name, definition)] = yaml.safe_load(base64.b64decode(task["workflowPayload"]))["jobs"].items()
        return Job(self, task["id"], name, definition.get("name", name), task["context"])

    def run(self, **outcomes: tuple[str, Iterable[str]]) -> None:
        """Finish the named jobs, each with its result and log."""
        for _ in outcomes:
            job = self.take()
            job.finish(*outcomes[job.name])


@dataclass
class Job:
    runner: Runner
    task: str
    name: str
    title: str
    """The name that the server shows, with the values of a matrix."""
    context: dict[str, Any]
    logged: int = 0

    def log(self, lines: Iterable[str], *, last: bool = False) -> None:
        remaining, now = iter(lines), datetime.now(UTC).isoformat()
        while rows := [{"time": now, "content": line} for line in itertools.islice(remaining, ROWS_PER_REQUEST)]:
            self.runner.rpc("UpdateLog", taskId=self.task, index=self.logged, rows=rows, noMore=last)
            self.logged += len(rows)

    def upload(self, name: str, archive: bytes) -> None:
        """An artifact, as actions/upload-artifact@v4 sends it."""
        gitea = self.runner.gitea
        service = f"{gitea.url}/twirp/github.actions.results.api.v1.ArtifactService"
        headers = {"Authorization": f"Bearer {self._runtime_token}"}
        about = {"workflowRunBackendId": self.context["run_id"], "workflowJobRunBackendId": "1", "name": name}
        made = gitea.http.post(f"{service}/CreateArtifact", json={**about, "version": 4}, headers=headers)
        gitea.http.put(f"{made.json()['signedUploadUrl']}&comp=block", content=archive).raise_for_status()
        sealed = {**about, "size": len(archive), "hash": f"sha256:{hashlib.sha256(archive).hexdigest()}"}
        gitea.http.post(f"{service}/FinalizeArtifact", json=sealed, headers=headers).raise_for_status()

    def upload_v3(self, name: str, file: str, content: bytes) -> None:
        """Upload an artifact of one file, as actions/upload-artifact@v3 does."""
        http, url = self.runner.gitea.http, self.runner.gitea.url
        route = f"{url}/api/actions_pipeline/_apis/pipelines/workflows/{self.context['run_id']}/artifacts"
        headers = {"Authorization": f"Bearer {self._runtime_token}"}
        container = http.post(route, json={"Type": "actions_storage", "Name": name}, headers=headers).json()
        facts = {
            "x-tfs-filelength": str(len(content)),
            "x-actions-results-md5": base64.b64encode(hashlib.md5(content).digest()).decode(),
            "Content-Range": f"bytes 0-{len(content) - 1}/{len(content)}",
        }
        address, item = container["fileContainerResourceUrl"], {"itemPath": f"{name}/{file}"}
        http.put(address, params=item, content=content, headers=headers | facts).raise_for_status()
        http.patch(route, params={"artifactName": name}, headers=headers).raise_for_status()

    @property
    def _runtime_token(self) -> str:
        return self.context.get("gitea_runtime_token") or self.context["token"]

    def finish(self, result: str, lines: Iterable[str] = (), steps: Sequence[str] = ()) -> None:
        """End the job. `steps` gives the result of each of its steps."""
        self.log(lines)
        self.log(["Job ended"], last=True)  # only a request that carries a row seals the log
        now = datetime.now(UTC).isoformat()
        states = [{"id": number, "result": f"RESULT_{step.upper()}"} for number, step in enumerate(steps)]
        state = {"id": self.task, "result": f"RESULT_{result.upper()}", "stoppedAt": now, "steps": states}
        self.runner.rpc("UpdateTask", state=state)


@contextmanager
def running_real_runner(project: Project) -> Iterator[None]:
    """Run the program that RUNNER_BIN names. It executes jobs with `runs-on: ubuntu-latest` on this machine."""
    with tempfile.TemporaryDirectory(prefix="runner-", ignore_cleanup_errors=True) as folder:
        home = Path(folder)
        (home / "config.yaml").write_text(REAL_RUNNER_SETTINGS.format(home=home.as_posix()), encoding="utf-8")
        command = [os.environ["RUNNER_BIN"], "--config", "config.yaml"]
        identity = ["--instance", project.gitea.url, "--token", registration_token(project), "--name", "lab"]
        register = [*command, "register", "--no-interactive", "--labels", "ubuntu-latest:host", *identity]
        subprocess.run(register, cwd=home, check=True, capture_output=True)
        with running_daemon([*command, "daemon"], home / "runner.log", lambda: True, cwd=home):
            yield


class StatusBot:
    """Another CI system. While it is entered, it reports the status `ci` for each new head of an open pull request."""

    def __init__(self, project: Project, result: Callable[[dict[str, Any]], str] = lambda _: "success") -> None:
        self._project, self._result = project, result
        self._is_stopped = threading.Event()
        self._thread = threading.Thread(target=self._serve)

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._is_stopped.set()
        self._thread.join()

    def _serve(self) -> None:
        project, running, seen = self._project, {}, set()
        while not self._is_stopped.wait(0.5):
            for sha, result in running.items():
                project.status(sha, "ci", result)
            new = [pull for pull in project.get("/pulls?limit=50") if pull["head"]["sha"] not in seen]
            seen |= {pull["head"]["sha"] for pull in new}
            unchecked = [pull for pull in new if not project.get(f"/commits/{pull['head']['sha']}/statuses")]
            running = {pull["head"]["sha"]: self._result(pull) for pull in unchecked}
            for sha in running:
                project.status(sha, "ci", "pending")
