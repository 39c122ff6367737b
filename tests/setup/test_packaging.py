"""Installed outside the checkout, set up by init, and driven by real clients."""

import itertools
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from mcp import StdioServerParameters

from gitea_mcp_py import __version__
from gitea_mcp_py.cli import main
from gitea_mcp_py.setup.clients import known_clients
from gitea_mcp_py.tools import all_tools
from lab.programs import node_tool
from lab.registry import REGISTRY_ENTRY, registry_entry
from lab.sandbox import instructions, sample_project
from lab.server import GIT_ENVIRONMENT
from lab.session import connected

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
UV = os.environ.get("UV") or shutil.which("uv")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def inspector():
    command = node_tool("@modelcontextprotocol/inspector@2.12.0", "mcp-inspector")
    return lambda *words: json.loads(run(*command, *words, "--format", "json"))["result"]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """Just the files that the Dockerfile copies, as a git repository."""
    folder = tmp_path_factory.mktemp("sources")
    for line in re.findall(r"^COPY (?!--)(.*) \S+$", (ROOT / "Dockerfile").read_text(encoding="utf-8"), re.MULTILINE):
        for name in line.split():
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, folder / name)
    for command in (["init"], ["add", "."], ["commit", "-m", "All"]):
        run("git", *command, cwd=folder, env=os.environ | GIT_ENVIRONMENT)
    return folder


@pytest.mark.parametrize("origin", [pytest.param("folder", marks=pytest.mark.exhaustive), "git"])
def test_the_entry_is_upgraded_and_starts_offline_without_the_clone_and_the_cache(sources, gitea, tmp_path, origin):
    clone = Path(shutil.copytree(sources, tmp_path / "clone"))
    source = str(clone) if origin == "folder" else f"git+{clone.as_uri()}"
    places = {
        name: str(tmp_path / name) for name in ("UV_CACHE_DIR", "UV_TOOL_DIR", "UV_TOOL_BIN_DIR", "XDG_CONFIG_HOME")
    }
    ours = {"CLAUDE_CONFIG_DIR": str(tmp_path), "GITEA_HOST": gitea.url, "GITEA_ACCESS_TOKEN": gitea.tokens["member"]}
    options = {"cwd": tmp_path, "env": os.environ | places | ours | {"UV_PYTHON": sys._base_executable}}
    run(UV, "tool", "run", "--from", source, "gitea-mcp-py", "init", "--client", "claude-code", "--yes", **options)
    entry = json.loads((tmp_path / ".claude.json").read_bytes())["mcpServers"]["gitea"]

    account = clone / "src" / "gitea_mcp_py" / "tools" / "repos" / "account.py"
    account.write_bytes(account.read_bytes().replace(b"Default repository", b"Pulled repository"))
    run("git", "commit", "--all", "-m", "Change only the source", cwd=clone, env=os.environ | GIT_ENVIRONMENT)
    run(UV, "tool", "upgrade", "gitea-mcp-py", **options)
    clone.rename(tmp_path / "moved")
    shutil.rmtree(places["UV_CACHE_DIR"])
    with connected(
        StdioServerParameters(command=entry["command"], args=entry["args"], env=entry["env"] | {"UV_OFFLINE": "1"})
    ) as mcp:
        shown = mcp.get_me()
    assert f"gitea-mcp-py {__version__}" in shown and "Pulled repository" in shown


def test_inspector_drives_an_entry_that_init_wrote(inspector, signed_in, project):
    project.issue("Seen by Inspector")
    assert main(["init", "--client", "claude-desktop", "--yes"]) == 0
    entry = ("--cli", "--config", str(known_clients()["claude-desktop"].file), "--server", "gitea", "--method")
    assert len(inspector(*entry, "tools/list", "--strict")["tools"]) == len(all_tools())
    comment = json.dumps({"repo": project.name, "number": 1, "body": "123"})
    inspector(
        *entry, "tools/call", "--tool-name", "add_comment", "--tool-args-json", comment, "--protocol-era", "modern"
    )
    assert project.get("/issues/1/comments")[0]["body"] == "123"
    assert (
        "Seen by Inspector"
        in inspector(*entry, "resources/read", "--uri", f"gitea://{project.name}/issues/1")["contents"][0]["text"]
    )
    assert (
        "CI fails on 131"
        in inspector(*entry, "prompts/get", "--prompt-name", "fix_ci", "--prompt-args", "target=131")["messages"][0][
            "content"
        ]["text"]
    )


@pytest.mark.needs("serve logs by id")
@pytest.mark.exhaustive
def test_what_the_sandbox_prints_works(inspector, gitea):
    printed = instructions(sample_project(gitea))
    [line] = re.findall(r"^npx \S+ (.*)", printed, re.MULTILINE)
    assert "Accents vanish from slugs" in inspector(*shlex.split(line))["content"][0]["text"]
    entry = json.loads(re.search(r"^\{.*^\}", printed, re.MULTILINE | re.DOTALL)[0])["mcpServers"]["gitea-sandbox"]
    with connected(StdioServerParameters(**entry)) as mcp:
        assert "NameError: name 'unicodedata' is not defined" in mcp.get_ci_status(pull_number=4)
        assert "changes requested by @owner" in mcp.get_pull_request(number=4)


def test_the_bundle_manifest():
    run(*node_tool("@anthropic-ai/mcpb@2.1.2", "mcpb"), "validate", str(ROOT / "manifest.json"))
    manifest = json.loads((ROOT / "manifest.json").read_bytes())
    assert manifest["version"] == __version__
    # An optional setting without a default would reach us as its own placeholder.
    assert all("default" in setting or setting["required"] for setting in manifest["user_config"].values())


def test_the_registry_entry_has_the_manifests_version():
    assert REGISTRY_ENTRY.read_text(encoding="utf-8") == registry_entry()
    assert f"mcp-name: {json.loads(registry_entry())['name']}" in (ROOT / "README.md").read_text(encoding="utf-8")


def resolve(platform, python, *options):
    command = [UV, "pip", "compile", "pyproject.toml", "--quiet", "--no-header", "--no-annotate", *options]
    if platform == "x86_64-apple-darwin":  # as the README says for Intel Macs
        command += ["--only-binary", "cryptography"]
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "13.0"}
    return run(*command, "--python-platform", platform, "--python-version", python, cwd=ROOT, env=environment)


@pytest.mark.exhaustive
def test_a_plain_install_needs_only_wheels():
    """uv builds from source if the newest allowed version has no wheel, so both resolutions must be the same."""
    systems = ["x86_64-pc-windows-msvc", "aarch64-apple-darwin", "x86_64-apple-darwin"]
    systems += ["x86_64-manylinux_2_28", "aarch64-manylinux_2_28"]
    places = list(itertools.product(systems, ["3.11", "3.12", "3.13", "3.14"]))
    with ThreadPoolExecutor(2 * len(places)) as pool:
        plain = pool.map(lambda place: (place, resolve(*place)), places)
        from_wheels = pool.map(lambda place: (place, resolve(*place, "--only-binary", ":all:")), places)
        assert dict(plain) == dict(from_wheels)
