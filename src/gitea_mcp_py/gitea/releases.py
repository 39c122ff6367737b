"""A release by its tag."""

from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.models import Release
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.choices import pick


async def find_release(repo: Repo, tag: str) -> Release | None:
    route = repo.api / "releases" / "tags" / tag
    try:
        return await repo.gitea.get_or_none(Release, route)
    except ApiError as error:
        if not (error.is_unknown_route and route.has_encoded_slash):
            raise
    releases = await repo.gitea.get_all(Release, repo.api / "releases")
    return next((release for release in releases if release.tag_name == tag), None)


async def get_release(repo: Repo, tag: str) -> Release:
    """Return the release with this tag. "latest" is the newest that is neither a draft nor a pre-release."""
    release = await find_release(repo, tag.strip())
    if not release and tag.strip().lower() == "latest":
        release = await repo.gitea.get_or_none(Release, repo.api / "releases" / "latest")
    if release:
        return release
    by_tag = {
        found.tag_name: found for found in (await repo.gitea.get_pages(Release, repo.api / "releases", count=200)).items
    }
    return by_tag[pick("release", tag, by_tag)]
