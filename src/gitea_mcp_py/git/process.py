"""Runs the git program without the user's own configuration. The process is ended when its caller stops."""

import asyncio
import os
import re
import signal
import subprocess
import sys
import tempfile
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

from gitea_mcp_py.config.workspace import find_git
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.output.words import clip, decode, format_size
from gitea_mcp_py.storage import discard

OLDEST = (2, 39)
LARGEST_OUTPUT = 50_000_000
LONGEST_COMMAND = 30_000  # close to the limit on Windows
LONGEST_RECORD = 1_000_000
INHERITED = ("PATH", "SYSTEMROOT", "TMP", "TEMP", "TMPDIR", "SSL_CERT_FILE", "SSL_CERT_DIR", "LD_LIBRARY_PATH")
ENVIRONMENT = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_ALLOW_PROTOCOL": "http:https",
    "GIT_FLUSH": "1",
    "LC_ALL": "C",
}
CONFIGURATION = (
    ("core.hooksPath", os.devnull),
    ("core.packedGitLimit", "256m"),
    ("core.protectNTFS", "false"),  # nothing is checked out, so a path such as aux.c does no harm on Windows
    ("core.ignoreCase", "false"),
    ("gc.autoDetach", "false"),
    ("gc.packRefs", "false"),  # we write packed-refs ourselves
    ("maintenance.auto", "false"),
    ("fetch.unpackLimit", "1"),  # a pack arrives whole or not at all, so a commit that is there has its files
)
# Each phrase has a space, so that it cannot be part of the name of a ref or repository.
DAMAGE = re.compile(
    r"is corrupt|corrupt (loose|pack)|not a git repository|bad (object|tree|config|packed|index|revision)"
    r"|unable to (read|unpack|open|access '\.)|could not (read|parse|get object)|missing (blob|tree|commit|object)"
    r"|packfile |inflate: |does not match index|not a valid object|not a (tree|commit)|invalid (object|sha1 pointer)"
    r"|broken (link|ref)|unexpected line in|unterminated line in|index file|did not send all necessary|commit-graph "
    r"|cannot change to|cannot read|unknown object type|\.lock': File exists",
    re.IGNORECASE,
)
DISK_FULL = re.compile(r"No space left on device|Disk quota exceeded|not enough space on the disk")
# These can take 100 MB each on a long history, so only a few run at a time.
HEAVY_COMMANDS = ("log", "blame", "diff", "merge-tree", "for-each-ref")
SECONDS_TO_TERMINATE = 2

Configuration = Sequence[tuple[str, str]]


class GitUnavailable(Failure):
    """Git cannot be used. A tool that can also work through the API falls back on that."""


class GitError(Failure):
    def __init__(self, command: str, stderr: str) -> None:
        self.stderr = stderr
        super().__init__(Code.SERVER, f"git {command} failed: {clip(' '.join(stderr.split()), 400)}")


class DamagedClone(GitError):
    """The clone was damaged and has been deleted, so the call can be tried again."""


class Output(NamedTuple):
    status: int
    stdout: bytes
    stderr: str


@dataclass(frozen=True)
class Git:
    """Runs git in a bare repository. A caller's text must go after `--`, after an option's `=`, or on stdin."""

    program: str
    folder: Path
    heavy_slots: asyncio.Semaphore | None = None
    configuration: Configuration = ()
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)

    def with_config(self, *pairs: tuple[str, str], **variables: str) -> Self:
        return replace(self, configuration=[*self.configuration, *pairs], variables={**self.variables, **variables})

    async def run(self, *arguments: str, stdin: bytes = b"", ok_statuses: Collection[int] | None = (0,)) -> Output:
        """Run a command, and raise unless its exit status is in `ok_statuses`. None accepts any status."""
        async with self._start(arguments, stdin) as (process, stderr):
            stdout = bytearray()
            async for block in _blocks(process):
                stdout += block
                if len(stdout) > LARGEST_OUTPUT:
                    raise Failure(
                        Code.TOO_LARGE,
                        f"git {arguments[0]} printed more than {format_size(LARGEST_OUTPUT)}. Ask for less.",
                    )
            output = Output(await process.wait(), bytes(stdout), decode(await stderr))
        if ok_statuses is not None and output.status not in ok_statuses:
            raise await self.failure(arguments[0], _without_paths(output.stderr, arguments))
        return output

    async def text(self, *arguments: str, stdin: bytes = b"") -> str:
        return decode((await self.run(*arguments, stdin=stdin)).stdout).strip()

    async def stream(self, *arguments: str, stdin: bytes = b"") -> AsyncGenerator[bytes]:
        """Yield a command's output as it arrives. Use this with `aclosing`, so that git ends when the reader stops."""
        async with self._start(arguments, stdin) as (process, stderr):
            async for block in _blocks(process):
                yield block
            if await process.wait():
                raise await self.failure(arguments[0], _without_paths(decode(await stderr), arguments))

    async def records(self, *arguments: str, end: bytes) -> AsyncGenerator[list[bytes]]:
        """Yield the output in batches of records, split at each `end`. A very long record is cut short."""
        rest = b""
        async with aclosing(self.stream(*arguments)) as blocks:
            async for block in blocks:
                *whole, rest = (rest + block).split(end)
                rest = rest[:LONGEST_RECORD]
                yield whole
        if rest.strip():
            yield [rest]

    async def failure(self, command: str, stderr: str) -> Failure:
        """Return the error for a failed command. If it shows that the clone is damaged, delete the clone first."""
        if DISK_FULL.search(stderr):
            return disk_full_error(self.folder.parent)
        if self.folder.exists() and not DAMAGE.search(stderr):
            return GitError(command, stderr)
        await asyncio.to_thread(discard, self.folder)
        return DamagedClone(command, stderr)

    @asynccontextmanager
    async def _start(
        self, arguments: Sequence[str], stdin: bytes
    ) -> AsyncIterator[tuple[Process, asyncio.Task[bytes]]]:
        """Start git, and yield the process and a task that reads its stderr. End it when the block is left."""
        if any("\0" in argument for argument in arguments):
            raise Failure(Code.INVALID, "Git cannot accept a text that contains a NUL character.")
        if sum(map(len, arguments)) > LONGEST_COMMAND:
            raise Failure(Code.TOO_LARGE, f"Git accepts up to {LONGEST_COMMAND} characters of arguments. Shorten them.")
        async with self.heavy_slots if self.heavy_slots and arguments[0] in HEAVY_COMMANDS else nullcontext():
            process = await asyncio.create_subprocess_exec(
                self.program,
                *arguments,
                stdin=PIPE if stdin else DEVNULL,
                stdout=PIPE,
                stderr=PIPE,
                cwd=self.folder.parent,
                env=self._environment(),
                start_new_session=sys.platform != "win32",
            )
            stderr = asyncio.create_task(_feed_and_read_stderr(process, stdin))
            try:
                yield process, stderr
            finally:
                await _end(process)
                await asyncio.wait([stderr])

    def _environment(self) -> dict[str, str]:
        pairs = [*CONFIGURATION, *self.configuration]
        environment = {name: os.environ[name] for name in INHERITED if name in os.environ}
        environment |= {**ENVIRONMENT, "GIT_DIR": str(self.folder), "GIT_CONFIG_COUNT": str(len(pairs))}
        for number, (key, value) in enumerate(pairs):
            environment |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return environment | dict(self.variables)


async def find_usable_git(search_path: str | None = None) -> tuple[str, str]:
    """Return the path and version of git, or raise if it is missing or too old."""
    wanted = ".".join(map(str, OLDEST))
    program = find_git(search_path)
    if not program:
        advice = "Run `xcode-select --install`." if sys.platform == "darwin" else "Install it."
        raise GitUnavailable(
            Code.SETUP, f"This needs git {wanted} or newer, and none is on the server's PATH. {advice}"
        )
    try:
        output_text = await Git(program, Path(tempfile.gettempdir(), "none")).run("version", ok_statuses=None)
    except OSError as error:
        raise GitUnavailable(
            Code.SETUP, f"{program} cannot be run: {error.strerror}. Install git {wanted} or newer."
        ) from None
    version = re.search(r"(\d+)\.(\d+)[\d.]*", decode(output_text.stdout))
    if not version or (int(version[1]), int(version[2])) < OLDEST:
        found = version[0] if version else "of no known version"
        raise GitUnavailable(Code.SETUP, f"This needs git {wanted} or newer, and {program} is {found}. Upgrade it.")
    return program, version[0].rstrip(".")


async def _blocks(process: Process) -> AsyncIterator[bytes]:
    assert process.stdout
    while block := await process.stdout.read(1 << 16):
        yield block


async def _feed_and_read_stderr(process: Process, stdin: bytes) -> bytes:
    """Write `stdin` to the process, and return the end of what it prints on stderr."""
    assert process.stderr
    if process.stdin:
        process.stdin.write(stdin)
        process.stdin.close()
    output_text = b""
    while block := await process.stderr.read(1 << 16):
        output_text = (output_text + block)[-10_000:]
    return output_text


async def _end(process: Process) -> None:
    """Wait for git to end and close its pipes. If it is still running, first ask it to stop and remove its locks."""

    async def drain() -> None:
        async for _ in _blocks(process):
            pass
        await process.wait()

    if process.returncode is None:
        _signal_with_children(process, is_forced=False)
    try:
        await asyncio.wait_for(drain(), SECONDS_TO_TERMINATE)
    except TimeoutError:
        _signal_with_children(process, is_forced=True)
        await drain()


def _signal_with_children(process: Process, *, is_forced: bool) -> None:
    """Stop git and the helper programs that it has started. Windows can only kill a console program."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True, stdin=DEVNULL)
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL if is_forced else signal.SIGTERM)


def _without_paths(stderr: str, arguments: Sequence[str]) -> str:
    """Remove the caller's paths from git's message, so that their words are not taken for git's own."""
    paths = arguments[arguments.index("--") + 1 :] if "--" in arguments else ()
    for path in paths:
        stderr = stderr.replace(path, "…") if " " in path else stderr
    return stderr


def disk_full_error(folder: Path) -> Failure:
    return Failure(Code.SETUP, f"The disk that holds {folder} is full. Free some space, or set GITEA_CACHE_DIR.")
