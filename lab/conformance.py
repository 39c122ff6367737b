"""Checks our requests and models against the API descriptions of other servers.

    uv run python -m lab.conformance gitea-1.22.json forgejo-15.json.xz

Each description is served in place of the real Gitea's, and the routes that it lacks are unknown.
"""

import argparse
import json
import lzma
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import parse_qsl

from pydantic import AliasChoices, AliasPath, BaseModel

from gitea_mcp_py.gitea import models
from lab.profiles import Profile, forgejo, identity, lacking, newer
from lab.profiles.description import API, Description
from lab.profiles.engine import ANY_REQUEST, Request, on
from lab.project import Project
from lab.proxy import Answer, Seen, running_proxy
from lab.server import LabGitea, running_gitea
from lab.session import in_memory
from lab.tour import tour

# Routes that the tour can reach only on other servers.
ADDITIONS = (newer.replies, newer.single_assignees, newer.describes_its_token, forgejo.adds_to_reviews)

# Where a model's name is not that of its definition.
DEFINITIONS = {
    "ApiLimits": ["GeneralAPISettings"],
    "CommitDetails": ["RepoCommit"],
    "Contents": ["ContentsResponse"],
    "Event": ["TimelineComment"],
    "GitRef": ["Reference"],
    "Job": ["ActionWorkflowJob"],
    "Notification": ["NotificationThread"],
    "Pointer": ["CommitMeta"],
    "Pull": ["PullRequest"],
    "PullSide": ["PRBranchInfo"],
    "Review": ["PullReview"],
    "ReviewComment": ["PullReviewComment"],
    "Run": ["ActionWorkflowRun", "ActionRun"],
    "Signature": ["CommitUser"],
    "Status": ["CommitStatus"],
    "Task": ["ActionTask"],
    "Version": ["ServerVersion"],
    "Work": ["ActionWorkflowRun", "ActionRun", "ActionWorkflowJob", "ActionTask"],
}


@on(ANY_REQUEST)
def only_described_routes(request: Request) -> Answer:
    if request.path.startswith(f"{API}/") and not request.profile.description.find(request.method, request.path):
        return lacking.unknown_route(request)
    return request.send()


def undescribed(request: Seen, description: Description, real: Description) -> Iterator[str]:
    path, _, query = request.path.partition("?")
    if not path.startswith(f"{API}/"):
        return
    name = description.find(request.method, path)
    if not name:
        yield f"route {real.find(request.method, path) or f'{request.method} {path}'}"
        return
    for parameter in dict(parse_qsl(query)).keys() - description.parameters(name):
        yield f"query {name}: {parameter}"
    if not request.body or "json" not in request.headers.get("content-type", ""):
        return
    for definition, sent in description.objects(json.loads(request.body), description.body_schema(name)):
        known = description.definitions[definition]["properties"]
        for field, value in sent.items():
            if field not in known:
                yield f"body  {name}: {field}"
            elif value not in known[field].get("enum", [value]):
                yield f"body  {name}: {field}={value}"


def missing_fields(description: Description) -> Iterator[str]:
    for name, model in vars(models).items():
        if not isinstance(model, type) or not issubclass(model, BaseModel):
            continue
        required = {key: field for key, field in model.model_fields.items() if field.is_required()}
        definitions = [found for found in DEFINITIONS.get(name, [name]) if found in description.definitions]
        if required and not definitions:
            yield f"model {name}: no definition"
        for definition in definitions:
            described = description.definitions[definition]["properties"]
            for key, field in required.items():
                if _spellings(field.validation_alias or key).isdisjoint(described):
                    yield f"model {name}: {definition} has no {key}"


def _spellings(alias: str | AliasPath | AliasChoices) -> set[str]:
    if isinstance(alias, AliasChoices):
        return {spelling for choice in alias.choices for spelling in _spellings(choice)}
    return {str(alias.path[0]) if isinstance(alias, AliasPath) else alias}


def findings(gitea: LabGitea, description: Description, project_name: str) -> list[str]:
    info = description.document["info"]
    named = identity.forgejo if "Forgejo" in info["title"] else identity.version
    project = Project(gitea, project_name, private=False)
    with running_proxy(gitea.port) as proxy, tempfile.TemporaryDirectory() as cache:
        proxy.rule = profile = Profile(proxy, gitea, named(info["version"]), only_described_routes, *ADDITIONS)
        profile.description = description
        settings = {"access_token": gitea.tokens["member"], "default_repo": project.name, "cache_dir": cache}
        with in_memory(host=proxy.url, **settings) as mcp:
            failures = [f"call  {failure}" for failure in tour(mcp, project)]
    requests = {line for request in proxy.seen for line in undescribed(request, description, profile.real)}
    return [*sorted(requests), *missing_fields(description), *failures]


def load(file: Path) -> Description:
    return Description(json.loads(lzma.decompress(file.read_bytes()) if file.suffix == ".xz" else file.read_bytes()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("descriptions", nargs="+", type=Path)
    descriptions = {file.name: load(file) for file in parser.parse_args().descriptions}
    status = 0
    with running_gitea() as gitea:
        for index, (name, description) in enumerate(descriptions.items()):
            found = findings(gitea, description, f"tour-{index}")
            print(f"{name}: {len(found)}", *found, sep="\n  ")
            status |= bool(found)
    return status


if __name__ == "__main__":
    sys.exit(main())
