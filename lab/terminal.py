"""Runs a command at a real pseudo-terminal, and answers its questions. Windows has none."""

import os
import re
import select
import shlex
import subprocess
from collections.abc import Mapping, Sequence


def run_in_terminal(
    command: Sequence[str], *answers: tuple[str, str], env: Mapping[str, str] | None = None
) -> tuple[int, str]:
    """Type each answer once its question has appeared. Return the exit status, and the screen up to the last one."""
    import pty

    ours, theirs = pty.openpty()
    screen = ""
    with subprocess.Popen(
        command, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True, env=env
    ) as child:
        try:
            for question, answer in answers:
                seen = len(screen)
                while question not in screen[seen:]:
                    assert select.select([ours], [], [], 60)[0], screen
                    screen += os.read(ours, 65536).decode()
                os.write(ours, f"{answer}\n".encode())
            child.wait(60)
        finally:
            child.kill()
            os.close(ours)
            os.close(theirs)
    return child.returncode, screen


def allow_command(refusal: str) -> list[str]:
    """Return the command that a refusal tells the user to run."""
    return shlex.split(re.search(r"`([^`]* allow [^`]*)`", refusal)[1])


def answer_in_terminal(refusal: str, reply: str = "y", *flags: str, env: Mapping[str, str] | None = None) -> str:
    """Run a refusal's command as the user would, and return what it showed."""
    status, screen = run_in_terminal([*allow_command(refusal), *flags], ("(y or n)", reply), env=env)
    assert status == (0 if reply == "y" else 1), screen
    return screen
