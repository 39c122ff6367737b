"""The `allow` command, with which the user permits one write that the server has refused."""

import asyncio
import re
import sys
import unicodedata

from gitea_mcp_py.config.settings import Settings
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.session.permissions import answer, find_question
from gitea_mcp_py.session.record import Database
from gitea_mcp_py.setup.questions import ask

SECONDS_BY_UNIT = {"m": 60, "h": 3600}
LONGEST_PERIOD = 24 * 3600


def allow(settings: Settings, code: str, period: str) -> int:
    """Show the write, ask the user, store the answer, and return the exit status."""
    seconds = _parse_period(period) if period else 0
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise Failure(Code.SETUP, "allow must be run by the user, in a terminal.")
    database, code = Database(settings.state_folder), code.strip().upper()
    try:
        question = asyncio.run(find_question(database, code))
        if not question:
            raise Failure(Code.NOT_FOUND, f"No write is waiting under the code {code}. Have the model try it again.")
        print(_printable(question.text))
        more = f", and every write of the kind {' or '.join(question.risks)} for {period}" if seconds else ""
        reply = ""
        while reply not in ("y", "yes", "n", "no"):
            reply = ask(f"\nAllow this{more}? (y or n)").lower()
        is_yes = reply.startswith("y")
        asyncio.run(answer(database, code, question, is_yes=is_yes, seconds=seconds))
    finally:
        database.close()
    print("Allowed. Tell the model to make the same call again." if is_yes else "Refused.")
    return 0 if is_yes else 1


def _parse_period(text: str) -> int:
    found = re.fullmatch(r"(\d{1,4}) ?(m|h)(?:in(?:ute)?s?|ours?)?", text.strip().lower())
    seconds = int(found[1]) * SECONDS_BY_UNIT[found[2]] if found else 0
    if not 0 < seconds <= LONGEST_PERIOD:
        raise Failure(Code.SETUP, "--for takes minutes or hours up to 24h, such as 30m or 1h.")
    return seconds


def _printable(text: str) -> str:
    """Escape control characters, with which a text could hide a part of itself in the terminal."""
    return "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cf") and char != "\n" else char for char in text
    )
