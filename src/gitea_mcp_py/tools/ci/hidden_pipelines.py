"""Finds Woodpecker's failures that a commit's statuses do not show.

Pipelines for two refs at one commit overwrite each other's statuses, and one with a broken configuration has none.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from gitea_mcp_py.concurrency import gather_all
from gitea_mcp_py.gitea.actions import FAILED, CommitRuns
from gitea_mcp_py.gitea.woodpecker import Pipeline, get_pipeline, list_pipelines
from gitea_mcp_py.output.words import short_sha
from gitea_mcp_py.toolkit import Failure, Repo
from gitea_mcp_py.tools.ci.checks import EXPECTED, Check
from gitea_mcp_py.tools.ci.pipeline_files import pipeline_files
from gitea_mcp_py.tools.ci.pipelines import check_of_pipeline, triggers_of
from gitea_mcp_py.tools.ci.pushes import Push


async def hidden_pipeline_checks(commit: CommitRuns, push: Push) -> list[Check]:
    """Ask Woodpecker for the newest pipeline of each of the push's refs, and return what the statuses lack of it."""
    repo = commit.repo
    reported = [status for status in commit.statuses.current if status.pipeline]
    if not repo.gitea.woodpecker or not (reported or await pipeline_files(repo, commit.sha)):
        return []
    shown = {status.pipeline.number for status in reported if status.pipeline}
    triggers = [trigger for trigger, _ in triggers_of(push) if trigger.ref]
    checks: list[Check] = []
    with suppress(Failure):  # the statuses then decide
        lists = await gather_all(list_pipelines(repo, trigger.ref) for trigger in triggers)
        for trigger, listed in zip(triggers, lists, strict=True):
            own = [one for one in listed if (one.ref, one.event) == (trigger.ref, trigger.event)]
            newest = next((one for one in own if one.commit == commit.sha), None)
            if newest and newest.number not in shown:
                checks += await _checks_of(repo, newest)
            elif own and not newest and await _still_stands(repo, own[0], push, commit.sha):
                check = check_of_pipeline(own[0])
                checks.append(
                    replace(check, name=f"{check.name} at {short_sha(own[0].commit)}", earlier_head=own[0].commit)
                )
    return checks


async def _checks_of(repo: Repo, listed: Pipeline) -> Sequence[Check]:
    whole = check_of_pipeline(listed)
    if whole.outcome not in FAILED:
        return [] if whole.passed else [Check(whole.name, EXPECTED)]
    jobs = (await get_pipeline(repo, listed.number)).jobs
    failed = [Check(f"{whole.name} {job.name}", job.outcome, job=job) for job in jobs if job.outcome in FAILED]
    return failed or [whole]


async def _still_stands(repo: Repo, earlier: Pipeline, push: Push, sha: str) -> bool:
    """Return whether an earlier head's broken configuration counts. It does until it is run or taken back."""
    if not earlier.error or earlier.commit not in push.earlier_heads:
        return False
    start = push.pull.merge_base if push.pull else sha
    broken, now, at_start = await gather_all(pipeline_files(repo, one) for one in (earlier.commit, sha, start))
    return now == broken or now != at_start
