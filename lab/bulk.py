"""Commits of any size, written by `git fast-import` and pushed."""

import subprocess
from collections.abc import Iterator, Mapping

from lab.project import Project

Contents = Mapping[str, bytes]


def push_bulk(project: Project, branch: str, files: Contents, start: str = "", empty_commits: int = 0) -> None:
    """One commit with these files, on a new branch from `start`, and so many more that change nothing."""
    with subprocess.Popen(["git", "fast-import", "--quiet"], cwd=project.clone, stdin=subprocess.PIPE) as git:
        git.stdin.writelines(_stream(branch, files, start, empty_commits))
    assert git.returncode == 0
    project.publish()


def _stream(branch: str, files: Contents, start: str, empty_commits: int) -> Iterator[bytes]:
    marks = {data: mark for mark, data in enumerate(dict.fromkeys(files.values()), 1)}
    for data, mark in marks.items():
        yield from (b"blob\nmark :%d\ndata %d\n" % (mark, len(data)), data)
    yield _commit(branch, 0)
    if start:
        yield f"from refs/heads/{start}^0\n".encode()
    yield from (f"M 100644 :{marks[data]} {path}\n".encode() for path, data in files.items())
    yield from (_commit(branch, number) for number in range(1, empty_commits + 1))


def _commit(branch: str, number: int) -> bytes:
    message = f"Step {number} on {branch}\n"
    committer = f"Owner <owner@example.com> {1_600_000_000 + number} +0000"
    return f"commit refs/heads/{branch}\ncommitter {committer}\ndata {len(message)}\n{message}".encode()


def lines_of(megabytes: float, word: str = "north") -> bytes:
    """A text that packs well, so that it is quick to push."""
    line = f"{word},open,1,".ljust(99, ".").encode() + b"\n"
    return line * int(megabytes * 10_000)


def many_files(count: int, data: bytes = b"marker\n") -> Contents:
    return {f"src/package_{number // 500}/module_{number}.py": data for number in range(count)}
