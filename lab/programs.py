"""Programs from conda-forge and npm, installed once into the user's cache."""

import asyncio
import json
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import platformdirs

CACHE = platformdirs.user_cache_path("gitea-mcp-py-lab", appauthor=False)
SHARED_CACHE = platformdirs.site_cache_path("gitea-mcp-py-lab", appauthor=False)
GITEA = "gitea==1.25.5"
NODE = "nodejs>=22.19"
NGINX = "nginx>=1.25"
POSTGRES = "postgresql>=17,<18"
ZED = "zed==0.226.4"
CODEX = "@openai/codex@0.177.4"
CLAUDE_CODE = "@anthropic-ai/claude-code@2.1.358"
GEMINI_CLI = "@google/gemini-cli@0.72.0"
OPENCODE = "opencode-ai@1.19.5"


def gitea_binary() -> str:
    return os.environ.get("GITEA_BIN") or shutil.which("gitea") or conda_program(GITEA, "gitea")


def gitea_search_path() -> str:
    """Return the server's PATH. conda-forge's Gitea has a recent git beside it."""
    return os.pathsep.join([str(Path(gitea_binary()).parent), os.environ["PATH"]])


def gitea_git_version() -> tuple[int, ...]:
    git = shutil.which("git", path=gitea_search_path())
    printed = subprocess.run([git, "--version"], check=True, capture_output=True, encoding="utf-8").stdout
    return tuple(map(int, printed.split()[2].split(".")[:2]))


@cache
def gitea_version() -> str:
    printed = subprocess.run([gitea_binary(), "--version"], check=True, capture_output=True, encoding="utf-8").stdout
    return printed.partition(" version ")[2].split()[0]


def conda_program(requirement: str, program: str, folder: Path = CACHE) -> str:
    prefix = folder / "".join(filter(str.isalnum, requirement))
    installed = prefix / "installed"
    if not installed.exists():
        asyncio.run(_install(requirement, prefix))
        installed.touch()
    folders = os.pathsep.join(map(str, (prefix / "bin", prefix / "Library" / "bin", prefix)))
    if found := shutil.which(program, path=folders):
        return found
    raise FileNotFoundError(f"{requirement} did not bring {program}. Delete {prefix} and try again.")


def node_tool(package: str, script: str) -> list[str]:
    """The command for a program from npm, on a Node that is recent enough for it."""
    node, folder = conda_program(NODE, "node"), CACHE / "".join(filter(str.isalnum, package))
    if not (folder / "installed").exists():
        search_path = os.pathsep.join([str(Path(node).parent), os.environ["PATH"]])
        install = [conda_program(NODE, "npm"), "install", "--silent", "--prefix", str(folder), package]
        subprocess.run(install, check=True, env={**os.environ, "PATH": search_path})
        (folder / "installed").touch()
    home = folder / "node_modules" / package.rpartition("@")[0]
    scripts = json.loads((home / "package.json").read_bytes())["bin"]
    return [node, str(home / (scripts if isinstance(scripts, str) else scripts[script]))]


async def _install(requirement: str, prefix: Path) -> None:
    import rattler

    records = await rattler.solve(["conda-forge"], [requirement], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)
