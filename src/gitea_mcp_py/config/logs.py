"""Logs go to stderr, since stdout is the MCP wire. With --debug they also go to a file."""

import logging
import sys
from logging.handlers import RotatingFileHandler
from pathlib import Path

import platformdirs

from gitea_mcp_py import NAME
from gitea_mcp_py.config.settings import Settings
from gitea_mcp_py.redaction import redact


class _RedactingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))


def log_folder() -> Path:
    return platformdirs.user_log_path(NAME, appauthor=False)


def configure_logging(settings: Settings) -> None:
    handlers: list[logging.Handler] = [logging.StreamHandler(sys.stderr)]
    problem = None
    if settings.debug:
        try:
            log_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
            file = log_folder() / f"{NAME}.log"
            handlers.append(RotatingFileHandler(file, maxBytes=5_000_000, backupCount=1, encoding="utf-8"))
        except OSError as error:
            problem = error
    for handler in handlers:
        handler.setFormatter(_RedactingFormatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    # The libraries stay at WARNING: below it, they log whole URLs and message bodies.
    logging.basicConfig(level=logging.WARNING, handlers=handlers, force=True)
    ours = logging.getLogger("gitea_mcp_py")
    ours.setLevel(logging.DEBUG if settings.debug else logging.INFO)
    if problem:
        ours.warning("The log file cannot be written: %s", problem)
