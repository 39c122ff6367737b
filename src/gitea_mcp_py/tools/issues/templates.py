"""A repository's templates for issues and pull requests."""

import re
from collections.abc import Sequence
from dataclasses import replace

from gitea_mcp_py.concurrency import gather_all
from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.models import FormField, IssueConfig, IssueTemplate
from gitea_mcp_py.gitea.site import can
from gitea_mcp_py.gitea.trees import Entry, find_entry, list_folder, read_blob
from gitea_mcp_py.gitea.yaml_files import as_list, as_mapping, load_yaml
from gitea_mcp_py.output.choices import is_among, pick
from gitea_mcp_py.output.words import clip, decode, fence, join_parts, list_some, quote_name
from gitea_mcp_py.toolkit import Code, Failure, Repo

# In the order in which Gitea looks, after the root folder.
TEMPLATE_FOLDERS = (".forgejo", ".gitea", ".github")
PULL_TEMPLATE_NAME = re.compile(r"(PULL_REQUEST_TEMPLATE|pull_request_template)\.(md|ya?ml)")
SINGLE_ISSUE_TEMPLATE_NAME = re.compile(r"(ISSUE_TEMPLATE|issue_template)\.(md|ya?ml)")
TITLE_PLACEHOLDER = re.compile(
    r"(?i)<[^<>]*>|\{\{.*?\}\}|\.\.\.|…|[\[(][^\[\]()]*\b(title|summary|description|here)\b.*?[\])]"
)
LARGEST_TEMPLATE = 100_000
HEADING = re.compile(r"^(?:#{1,6} +|\*\*|[-*] \[ \] +)(.+?)[#*:\s]*$", re.MULTILINE)
FORM_LABEL = re.compile(r"^ +label: *[\"']?([^\"'\r\n]{1,300})", re.MULTILINE)
COMMENT = re.compile(r"<!--.*?(-->|\Z)", re.DOTALL)

UNREADABLE = (403, 404, 409)
LONGEST_SHOWN = 1_500


async def issue_templates(repo: Repo) -> list[IssueTemplate]:
    try:
        return await repo.gitea.get_list(IssueTemplate, repo.api / "issue_templates")
    except ApiError as error:
        if error.status not in UNREADABLE:
            raise
        return []


async def choose_template(repo: Repo, given: str) -> IssueTemplate | None:
    """Return the template with this name or file name. Without one, refuse if the repository allows no blank issues."""
    if not given:
        config = await repo.gitea.get_or_none(IssueConfig, repo.api / "issue_config", absent=UNREADABLE)
        if config and not config.blank_issues_enabled and (templates := await issue_templates(repo)):
            raise Failure(
                Code.INVALID,
                f"{repo} does not allow blank issues, so none was opened. Give template, and a body that follows it:\n"
                + fence("\n\n".join(map(_describe_template, templates))),
            )
        return None
    templates = await issue_templates(repo)
    by_name = {template.name: template for template in templates}
    by_file = [template for template in templates if given.strip().lower() in _file_names(template)]
    is_named_by_file = len(by_file) == 1 and given not in by_name
    template = by_file[0] if is_named_by_file else by_name[pick("issue template", given, by_name)]
    if not template.assignees and not await can(repo.gitea, Ability.TEMPLATE_ASSIGNEES):
        template.assignees = await _assignees_in_file(repo, template.file_name)
    return template


async def _assignees_in_file(repo: Repo, path: str) -> list[str]:
    """Read a template's assignees from its file, since Forgejo's API leaves them out."""
    commit = (await repo.resolve()).sha
    entry = await find_entry(repo, commit, path)
    source = await read_blob(repo, commit, entry) if entry else b""
    # A Markdown template's front matter is the file's first YAML document.
    listed = as_list(as_mapping(load_yaml(source).content).get("assignees"))
    return [name.strip() for names in listed if isinstance(names, str) for name in names.split(",") if name.strip()]


def add_title_prefix(template: IssueTemplate, title: str) -> str:
    """Put a template's prefix before a title, unless it has that already. A placeholder in the prefix is dropped."""
    prefix = TITLE_PLACEHOLDER.sub("", template.title).strip()
    words = r"\W+".join(map(re.escape, re.findall(r"\w+", prefix)))
    # "[Bug] Crash" has the prefix "[Bug]: ", but "Bug in the parser" does not.
    has_it = title.casefold().startswith(prefix.casefold()) or (words and re.match(rf"(?i)\W*{words} ?[^\w\s]", title))
    return title if has_it else f"{prefix} {title}"


def missing_required_fields(template: IssueTemplate, body: str) -> list[str]:
    """Return the required fields of a form that the body does not mention."""
    return [
        field.label for field in template.fields if field.required and field.label.casefold() not in body.casefold()
    ]


def existing_names(names: Sequence[str], known: Sequence[str]) -> list[str]:
    """Return the names that still exist. Gitea's own form also ignores the others in a template."""
    return [name for name in names if is_among(name, known)]


def _file_names(template: IssueTemplate) -> tuple[str, ...]:
    path = template.file_name.lower()
    name = path.rpartition("/")[2]
    return path, name, name.rpartition(".")[0]


def _describe_template(template: IssueTemplate) -> str:
    fields = [_describe_field(field) for field in template.fields if field.type != "markdown"]
    outline = clip("\n".join(fields) or template.content.strip(), LONGEST_SHOWN)
    return join_parts(join_parts(f"Template {quote_name(template.name)}", template.about, by=": "), outline, by="\n")


def _describe_field(field: FormField) -> str:
    options = [str(option.get("label", "") if isinstance(option, dict) else option) for option in field.options]
    facts = join_parts(
        "required" if field.required else "", f"choices: {list_some(options, 10)}" if options else "", by="; "
    )
    return join_parts(f"### {field.label}", f"({facts})" if facts else "", by=" ")


async def find_template(repo: Repo, commit: str, name: re.Pattern[str]) -> Entry | None:
    """Find the template for pull requests, or the only one for issues. `commit` is the default branch's head."""
    present = {entry.path for entry in await list_folder(repo, commit, "") or () if entry.kind == "folder"}
    folders = ["", *(folder for folder in TEMPLATE_FOLDERS if folder in present)]
    listings = await gather_all(list_folder(repo, commit, folder) for folder in folders)
    for folder, entries in zip(folders, listings, strict=True):
        for entry in entries or ():
            if entry.kind == "file" and name.fullmatch(entry.path):
                return replace(entry, path=f"{folder}/{entry.path}".lstrip("/"))
    return None


async def remark_on_template(repo: Repo, commit: str, body: str, name: re.Pattern[str]) -> str:
    """Return a remark if there is a template with this name and the body has none of its parts."""
    entry = await find_template(repo, commit, name)
    if not entry or entry.size > LARGEST_TEMPLATE:
        return ""
    text = COMMENT.sub("", decode(await read_blob(repo, commit, entry)))
    lines = [clip(line.strip(), 300) for line in text.splitlines() if line.strip()]
    parts = HEADING.findall("\n".join(lines)) if entry.path.endswith(".md") else FORM_LABEL.findall(text)
    if not lines or any(part.casefold() in body.casefold() for part in parts or lines):
        return ""
    return (
        join_parts(
            f"The body ignores the template {entry.path}", f"which asks for: {list_some(parts, 8)}" if parts else ""
        )
        + "."
    )
