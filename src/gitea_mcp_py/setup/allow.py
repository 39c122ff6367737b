"""The `allow` command, with which the user permits one write that the server has refused."""

import asyncio
import re
import sys

from gitea_mcp_py.config.settings import Settings
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.session.permissions import answer, find_question
from gitea_mcp_py.session.question import Choice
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
        print(question.as_text())
        if seconds and not question.rule:
            print("\nThis can be allowed only once, so --for is left out.")
        more = f", and {question.rule} for {period}" if seconds and question.rule else ""
        reply = ""
        while reply not in ("y", "yes", "n", "no"):
            reply = ask(f"\nAllow this{more}? (y or n)").lower()
        is_yes = reply.startswith("y")
        choice = (Choice.HOUR if more else Choice.ONCE) if is_yes else Choice.REFUSE
        if not asyncio.run(answer(database, question, choice, seconds)):
            raise Failure(Code.CONFLICT, "The question was answered elsewhere, or has expired.")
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
