"""Actions on Forgejo 13 to 15: runs under other names, no jobs in the API, and a log for each attempt."""

from dataclasses import replace

from lab.profiles import backstage
from lab.profiles.description import Description, Json
from lab.profiles.engine import NO_ROUTE, Request, listed, on, read
from lab.profiles.runs import job_ids, run_with_number
from lab.proxy import Answer

JOB_PAGE = "SITE/{owner}/{repo}/actions/runs/{run}/jobs/{job}"
RUN_FIELDS = {
    **dict.fromkeys(("id", "index_in_repo"), "integer"),
    **dict.fromkeys(("title", "commit_sha", "prettyref", "workflow_id", "status", "event", "html_url"), "string"),
    **dict.fromkeys(("trigger_event", "started", "stopped"), "string"),
    "need_approval": "boolean",
}
STATUS_NAMES = {"queued": "waiting", "waiting": "blocked", "in_progress": "running"}


def _describe_runs(description: Description) -> None:
    del description.definitions["ActionWorkflowRun"]
    description.definitions["ActionRun"] = {"type": "object", "properties": {}}
    description.add_fields("ActionRun", **RUN_FIELDS)
    run = {"$ref": "#/definitions/ActionRun"}
    description.document["responses"]["WorkflowRun"]["schema"] = run
    description.definitions["ActionWorkflowRunsResponse"]["properties"]["workflow_runs"]["items"] = run
    description.add_parameters("GET R/actions/runs", ref="string", workflow_id="string", run_number="integer")


@on("GET R/actions/runs", "GET R/actions/runs/{run}", describe=_describe_runs)
def own_run_format(request: Request) -> Answer:
    answer = request.send()
    if answer.status != 200:
        return answer
    if "run" in request.values:
        return Answer.of(_converted(request, read(answer)))
    wanted = {name: request.parameter(name) for name in ("ref", "workflow_id", "run_number", "status")}
    runs = []
    for real in request.where(status=None).every_item("workflow_runs"):
        run = _converted(request, real)
        facts = {**run, "ref": real["path"].partition("@")[2], "run_number": str(real["run_number"])}
        if all(facts[name] == value for name, value in wanted.items() if value):
            runs.append(run)
    return listed({"total_count": len(runs), "workflow_runs": request.page_of(runs)}, len(runs))


def _converted(request: Request, run: Json) -> Json:
    workflow, _, ref = run["path"].partition("@")
    _, kind, name = ref.split("/", 2)
    [stored] = backstage.sql(request.gitea, "SELECT need_approval FROM action_run WHERE id = ?", run["id"])
    return {
        "id": run["id"],
        "index_in_repo": run["run_number"],
        "title": run["display_title"],
        "commit_sha": run["head_sha"],
        "prettyref": f"#{name.partition('/')[0]}" if kind == "pull" else name,
        "workflow_id": workflow,
        "status": run.get("conclusion") or STATUS_NAMES[run["status"]],
        "event": run["event"],
        "trigger_event": run["event"],
        "html_url": run["html_url"],
        "started": run["started_at"],
        "stopped": run["completed_at"],
        "need_approval": bool(stored["need_approval"]),
    }


@on(f"GET {JOB_PAGE}", f"GET {JOB_PAGE}/logs", f"GET {JOB_PAGE}/attempt/{{attempt}}/logs")
def logs_by_attempt(request: Request) -> Answer:
    """A job's page leads to its latest attempt. Gitea serves only that attempt's log, so no earlier one is played."""
    page, _, attempt_part = request.path.partition("/attempt/")
    if page.endswith("/logs"):
        return NO_ROUTE
    answer = replace(request, path=f"{page}/logs" if attempt_part else page).send()
    if answer.status >= 300:
        return answer
    run = run_with_number(request.gitea, request.repository, request.values["run"])
    job = job_ids(request.gitea, run["id"])[int(request.values["job"])]
    [stored] = backstage.sql(request.gitea, "SELECT attempt FROM action_run_job WHERE id = ?", job)
    latest = max(stored["attempt"], 1)
    if not attempt_part:
        return Answer(307, headers={"Location": f"{request.profile.proxy.url}{page}/attempt/{latest}"})
    return answer if request.values["attempt"] == str(latest) else Answer(500, b"no task for that attempt\n")
