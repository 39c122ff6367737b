"""Searching the output of `git log` as it streams."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from gitea_mcp_py.git.process import Git
from gitea_mcp_py.output.words import clip, decode, format_day, one_line, short_sha

# No message or name contains a NUL, and three fields in a row are never empty, so no commit can contain this.
SEPARATOR = b"\0\0\0\0commit "
SEPARATOR_FORMAT = "%x00%x00%x00%x00commit "
LOG_FORMAT = f"--format={SEPARATOR_FORMAT}%H%x00%at%x00%ct%x00%aN%x00%aE%x00%S%x00%B"
COMMITS_IN_A_TURN = 100
LATEST_SECOND = 2**35


class LogEntry(NamedTuple):
    sha: str
    authored_at: datetime
    committed_at: datetime
    author: str
    email: str
    branch: str
    message: str
    files: list[str]

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]

    @property
    def line(self) -> str:
        return format_commit(self.sha, self.authored_at, self.author, self.message)


@dataclass(frozen=True)
class CommitFilter:
    path: str
    words: Sequence[str]
    authors: Sequence[str]
    """A commit matches if its author's name or address contains any of these."""
    changed: str
    since: datetime | None
    until: datetime | None
    last: int = 0
    """How many of the newest commits to look at. 0 for all."""

    def matches(self, entry: LogEntry) -> bool:
        message, person = entry.message.casefold(), f"{entry.author} <{entry.email}>".casefold()
        return (
            all(word.casefold() in message for word in self.words)
            and (not self.authors or any(author.casefold() in person for author in self.authors))
            and (not self.since or entry.committed_at >= self.since)
            and (not self.until or entry.committed_at <= self.until)
        )

    def git_options(self, *, follows: bool) -> list[str]:
        """Return the options with which git can narrow the log.

        With --follow there are fewer, or it would miss renames.
        """
        options = [f"-S{self.changed}"] if self.changed else []
        if self.since:
            options.append(f"--max-age={int(self.since.timestamp())}")
        if follows:
            return [*options, "--follow"]
        if self.changed:  # the option that ignores letter case would apply to -S too
            return options
        options += ["--fixed-strings", "--regexp-ignore-case", "--all-match"]
        options += [f"--grep={word}" for word in self.words if word.isascii()]
        if all(author.isascii() for author in self.authors):
            options += [f"--author={author}" for author in self.authors]
        return options


async def read_log(
    git: Git, arguments: Sequence[str], *, path: str = "", with_files: bool = False
) -> AsyncGenerator[LogEntry]:
    """Run `git log` with these arguments, and yield its commits as they arrive."""
    options = ["-z", "--no-show-signature", LOG_FORMAT, *(["--name-only"] if with_files else [])]
    paths = [path] if path else []
    if not with_files:  # a commit is then complete when it arrives, and need not wait for the start of the next
        options[2] = LOG_FORMAT.replace(SEPARATOR_FORMAT, "") + SEPARATOR_FORMAT
    async with aclosing(git.records("log", *options, *arguments, "--", *paths, end=SEPARATOR)) as batches:
        async for records in batches:
            for count, record in enumerate(records):
                if not count % COMMITS_IN_A_TURN:
                    await asyncio.sleep(0)  # reads never block here, so let other calls run
                fields = decode(record).lstrip("\0\n").split("\0")
                if len(fields) >= 7:
                    sha, authored, committed, author, email, branch, message, *files = fields
                    names = [name.removeprefix("\n") for name in files if name]
                    times = commit_time(authored), commit_time(committed)
                    yield LogEntry(sha, *times, author, email, branch, message, names)


def commit_time(seconds: str) -> datetime:
    """Convert a commit's timestamp, which may be missing or absurdly large."""
    return datetime.fromtimestamp(min(int(seconds), LATEST_SECOND) if seconds.isdecimal() else 0, UTC)


def format_commit(sha: str, date: datetime, author: str, message: str) -> str:
    subject = message.partition("\n")[0].rstrip()
    return f"{short_sha(sha)} {format_day(date)} {one_line(author)}: {one_line(clip(subject, 200))}"
