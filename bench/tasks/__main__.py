"""Serves the tasks on loopback, so that any model with a shell can do one.

GET /NUMBER/next gives the user's next prompt, and GET /NUMBER/tools the tool list. POST /NUMBER/TOOL calls a tool
with the JSON in the body. GET /results gives the outcome of each finished task, as a line of JSON.
"""

import argparse
import json
import sys
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from bench.tasks.chat import Chat
from bench.tasks.seeding import load_tasks
from lab.server import LabGitea, running_gitea


class Tasks:
    def __init__(self, gitea: LabGitea, python: str) -> None:
        self._start = partial(Chat, gitea, python=python)
        self._tasks = list(load_tasks().values())
        self._chats: dict[str, Chat] = {}

    def respond(self, path: str, body: bytes) -> str:
        """Answer a request. The tasks are numbered from 1, the careless ones first."""
        if path == "/results":
            return "\n".join(json.dumps(chat.outcome()) for chat in self._chats.values() if chat.is_over)
        number, _, action = path.strip("/").partition("/")
        if number not in self._chats:
            self._chats[number] = self._start(self._tasks[int(number) - 1])
        chat = self._chats[number]
        if action in ("next", "tools"):
            return chat.next_prompt() if action == "next" else chat.list_tools()
        try:
            return chat.call(action, json.loads(body or b"{}"))
        except ValueError as error:
            return f"The arguments are not JSON: {error}"


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.tasks", description=__doc__)
    parser.add_argument("--port", type=int, default=8700)
    parser.add_argument("--checkout", type=Path, help="measure the server in this checkout")
    given = parser.parse_args()
    python = str(given.checkout / ".venv" / "bin" / "python") if given.checkout else sys.executable

    with running_gitea() as gitea:
        tasks = Tasks(gitea, python)

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                text = tasks.respond(self.path, self.rfile.read(int(self.headers.get("Content-Length", 0))))
                self.send_response(200)
                self.end_headers()
                self.wfile.write(f"{text}\n".encode())

            do_GET = do_POST

        print(f"The tasks are at http://127.0.0.1:{given.port}, and their logs in {gitea.home / 'tasks'}.", flush=True)
        ThreadingHTTPServer(("127.0.0.1", given.port), Handler).serve_forever()


if __name__ == "__main__":
    main()
