"""An Actions runner that executes nothing. It speaks Gitea's runner protocol, so its runs and logs are real."""

import base64
import hashlib
import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import yaml

from lab.project import Project, eventually

ROWS_PER_REQUEST = 20_000


def workflow(*jobs: str, on: str = "[push]") -> str:
    steps = "    runs-on: lab\n    steps:\n      - run: make\n"
    return f"name: ci\non: {on}\njobs:\n" + "".join(f"  {job}:\n{steps}" for job in jobs)


class Runner:
    def __init__(self, project: Project) -> None:
        self.gitea = project.gitea
        self._identity: dict[str, str] = {}
        token = project.api("POST", "/actions/runners/registration-token")["token"]
        about = {"version": "0", "labels": ["lab"]}
        registered = self.rpc("Register", name="lab", token=token, **about)["runner"]
        self._identity = {"x-runner-uuid": registered["uuid"], "x-runner-token": registered["token"]}
        self.rpc("Declare", **about)

    def rpc(self, method: str, **message: object) -> dict[str, Any]:
        url = f"{self.gitea.url}/api/actions/runner.v1.RunnerService/{method}"
        return self.gitea.http.post(url, json=message, headers=self._identity).raise_for_status().json()

    def take(self) -> "Job":
        """Wait for the next job, and start it."""
        task = eventually(lambda: self.rpc("FetchTask").get("task"))
        [name] = yaml.safe_load(base64.b64decode(task["workflowPayload"]))["jobs"]
        return Job(self, task["id"], name, task["context"])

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
        headers = {"Authorization": f"Bearer {self.context['gitea_runtime_token']}"}
        about = {"workflowRunBackendId": self.context["run_id"], "workflowJobRunBackendId": "1", "name": name}
        made = gitea.http.post(f"{service}/CreateArtifact", json={**about, "version": 4}, headers=headers)
        gitea.http.put(f"{made.json()['signedUploadUrl']}&comp=block", content=archive).raise_for_status()
        sealed = {**about, "size": len(archive), "hash": f"sha256:{hashlib.sha256(archive).hexdigest()}"}
        gitea.http.post(f"{service}/FinalizeArtifact", json=sealed, headers=headers).raise_for_status()

    def finish(self, result: str, lines: Iterable[str] = ()) -> None:
        self.log(lines)
        self.log(["Job ended"], last=True)  # only a request that carries a row seals the log
        state = {"id": self.task, "result": f"RESULT_{result.upper()}", "stoppedAt": datetime.now(UTC).isoformat()}
        self.runner.rpc("UpdateTask", state=state)
