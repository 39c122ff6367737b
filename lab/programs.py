"""Programs from conda-forge, installed once into the user's cache."""

import asyncio
import os
import shutil
from pathlib import Path

import platformdirs

CACHE = platformdirs.user_cache_path("gitea-mcp-py-lab", appauthor=False)
GITEA = "gitea==1.25.5"


def gitea_binary() -> str:
    return os.environ.get("GITEA_BIN") or shutil.which("gitea") or conda_program(GITEA, "gitea")


def conda_program(requirement: str, program: str) -> str:
    prefix = CACHE / "".join(filter(str.isalnum, requirement))
    installed = prefix / "installed"
    if not installed.exists():
        asyncio.run(_install(requirement, prefix))
        installed.touch()
    folders = os.pathsep.join(map(str, (prefix / "bin", prefix / "Library" / "bin", prefix)))
    if found := shutil.which(program, path=folders):
        return found
    raise FileNotFoundError(f"{requirement} did not bring {program}. Delete {prefix} and try again.")


async def _install(requirement: str, prefix: Path) -> None:
    import rattler

    records = await rattler.solve(["conda-forge"], [requirement], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)
