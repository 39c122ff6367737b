"""Actions on Gitea 1.26 and 1.27."""

import re
from dataclasses import replace

from lab.profiles import backstage
from lab.profiles.description import Description, Json
from lab.profiles.engine import ANY_REQUEST, NO_ROUTE, Request, adds, is_json, listed, on, read, refusal
from lab.profiles.runs import job_ids, run_with_id, run_with_number
from lab.proxy import Answer

DISPATCH = "POST R/actions/workflows/{workflow_id}/dispatches"
RUN_PAGE = r"/(?P<repository>[\w.-]+/[\w.-]+)/actions/runs/(?P<run>\d+)(?:/jobs/(?P<job>\d+))?"
LINK_IN_JSON = re.compile(rf'(?P<start>url": ?"(?:http://[^/"]+)?){RUN_PAGE}')


@on("GET R/actions/runs", "GET R/actions/jobs")
def members_list_runs(request: Request) -> Answer:
    """Whoever may list tasks may list runs and jobs."""
    access = request.to("GET R/actions/tasks").where(limit=1).send()
    return request.as_site_admin().send() if access.status == 200 else access


@adds({"GET R/actions/workflows/{workflow_id}/runs": "List runs for a workflow"})
def runs_of_a_workflow(request: Request) -> Answer:
    every_run = replace(request.to("GET R/actions/runs"), query=request.query)
    answer = every_run.send()
    if answer.status != 200:
        return answer
    prefix = f"{request.values['workflow_id']}@"
    runs = [run for run in every_run.every_item("workflow_runs") if run["path"].startswith(prefix)]
    return listed({"total_count": len(runs), "workflow_runs": request.page_of(runs)}, len(runs))


@on(ANY_REQUEST)
def ids_in_web_addresses(request: Request) -> Answer:
    if page := re.match(RUN_PAGE, request.path):
        return _page_by_ids(request, page)

    def with_ids(link: re.Match[str]) -> str:
        run = run_with_number(request.gitea, link["repository"], link["run"])
        if not run:
            return link[0]
        job = f"/jobs/{job_ids(request.gitea, run['id'])[int(link['job'])]}" if link["job"] else ""
        return f"{link['start']}/{link['repository']}/actions/runs/{run['id']}{job}"

    answer = request.send()
    return (
        replace(answer, body=LINK_IN_JSON.sub(with_ids, answer.body.decode()).encode()) if is_json(answer) else answer
    )


def _page_by_ids(request: Request, page: re.Match[str]) -> Answer:
    run = run_with_id(request.gitea, page["repository"], page["run"])
    if not run:
        return NO_ROUTE
    path = f"/{page['repository']}/actions/runs/{run['index']}"
    if page["job"]:
        jobs = job_ids(request.gitea, run["id"])
        if int(page["job"]) not in jobs:
            return NO_ROUTE
        path += f"/jobs/{jobs.index(int(page['job']))}"
    return replace(request, path=path + request.path[page.end() :]).send()


@on("GET R/commits/{ref}/status")
def separate_statuses(request: Request) -> Answer:
    """A check is known by its name and its workflow's file.

    Gitea 1.25 stores no status that repeats the state of its namesake, so one that only waits can be missing here.
    """
    answer = request.send()
    if answer.status != 200:
        return answer
    combined = read(answer)
    history = request.to(f"GET R/commits/{combined['sha'] or '{ref}'}/statuses").every_item()
    history.sort(key=lambda status: status["id"])
    current = list({(status["context"], _workflow_of(request, status)): status for status in history}.values())
    page = request.page_of(current)
    if page:
        combined.update(statuses=page, total_count=len(page), state=_worst_state(page))
    return listed(combined, len(current))


def _workflow_of(request: Request, status: Json) -> str:
    page = re.search(RUN_PAGE, status["target_url"])
    run = run_with_number(request.gitea, request.repository, page["run"]) if page else None
    return run["workflow_id"] if run else ""


def _worst_state(statuses: list[Json]) -> str:
    states = {status["status"] for status in statuses}
    if states & {"failure", "error"}:
        return "failure"
    return "pending" if "pending" in states else "success"


def _describe_run_details(description: Description) -> None:
    description.add_parameters(DISPATCH, return_run_details="boolean")


@on(DISPATCH, describe=_describe_run_details)
def dispatch_names_its_run(request: Request) -> Answer:
    answer = request.send()
    if answer.status != 204 or request.parameter("return_run_details") != "true":
        return answer
    runs = request.to("GET R/actions/runs").where(event="workflow_dispatch").as_site_admin().send()
    run = max(read(runs)["workflow_runs"], key=lambda run: run["id"])
    return Answer.of({"workflow_run_id": run["id"], "run_url": run["url"], "html_url": run["html_url"]})


@adds(
    {
        "POST R/actions/runs/{run}/rerun": "Reruns an entire workflow run",
        "POST R/actions/runs/{run}/rerun-failed-jobs": "Reruns all failed jobs in a workflow run",
        "POST R/actions/runs/{run}/jobs/{job_id}/rerun": "Reruns a specific workflow job in a run",
    }
)
def reruns(request: Request) -> Answer:
    """Presses the buttons of the run's web page, so the jobs do run again."""
    answer = request.to("GET R/actions/runs/{run}").send()
    if answer.status != 200:
        return answer
    run = read(answer)
    if not read(request.to("GET R").send())["permissions"]["push"]:
        return refusal(403, "user should have a permission to write to a repo")
    if run["status"] != "completed":
        return refusal(400, "this workflow run is not done")
    jobs = sorted(request.to("GET R/actions/runs/{run}/jobs").every_item("jobs"), key=lambda job: job["id"])
    if "job_id" in request.values:
        pages = [job["html_url"] for job in jobs if str(job["id"]) == request.values["job_id"]]
        result = request.to("GET R/actions/jobs/{job_id}")
    elif request.path.endswith("/rerun-failed-jobs"):
        pages = [job["html_url"] for job in jobs if job["conclusion"] in ("failure", "cancelled")]
        result = None
    else:
        pages = [run["html_url"]]
        result = request.to("GET R/actions/runs/{run}")
    if result and not pages:
        return refusal(404, "not found")
    with backstage.browser(request.gitea, "owner") as browser:
        for page in pages:
            browser.post(f"{re.search(RUN_PAGE, page)[0]}/rerun").raise_for_status()
    return replace(result.send(), status=201) if result else Answer(201)
