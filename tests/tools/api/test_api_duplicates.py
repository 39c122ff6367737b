"""Gitea takes a second label or milestone of one name, and then finds issues by neither."""

import json

import pytest


def write(mcp, method, path, **body):
    return mcp.call("api_write", method=method, path=path, body=json.dumps(body))


@pytest.mark.parametrize(
    ("kind", "field", "more"), [("labels", "name", {"color": "#ee0701"}), ("milestones", "title", {})]
)
def test_a_name_is_given_only_once(project, mcp, kind, field, more):
    path = f"/repos/{project.name}/{kind}"
    for name in ("bug", "docs"):
        assert not write(mcp, "POST", path, **{field: name}, **more).failed
    [docs] = [f"{path}/{item['id']}" for item in project.get(f"/{kind}") if item[field] == "docs"]

    assert write(mcp, "POST", path, **{field: "bug"}, **more).text.startswith("CONFLICT")
    assert write(mcp, "PATCH", docs, **{field: "bug"}).text.startswith("CONFLICT")
    assert not write(mcp, "PATCH", docs, **{field: "docs"}, description="Its own name is no clash").failed
    assert sorted(item[field] for item in project.get(f"/{kind}")) == ["bug", "docs"]


def test_an_organisations_label_is_made_only_once(project, connect):
    path = "/orgs/acme/labels"
    result = write(connect(project, "owner"), "POST", path, name="security", color="#ee0701")
    _, *twins = (label["id"] for label in project.gitea.api("GET", path) if label["name"] == "security")
    for twin in twins:  # other tests share the organisation
        project.gitea.api("DELETE", f"{path}/{twin}")
    assert result.text.startswith("CONFLICT") and twins == []
