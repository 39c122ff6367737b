"""Failures that the caller can act on. Each code has its row in docs/troubleshooting.md."""

from enum import StrEnum


class Code(StrEnum):
    SETUP = "SETUP"
    UNREACHABLE = "UNREACHABLE"
    TLS = "TLS"
    NOT_GITEA = "NOT_GITEA"
    AUTH = "AUTH"
    SCOPE = "SCOPE"
    FORBIDDEN = "FORBIDDEN"
    BLOCKED = "BLOCKED"
    INVALID = "INVALID"
    NOT_FOUND = "NOT_FOUND"
    CONFLICT = "CONFLICT"
    PARTIAL = "PARTIAL"
    OUTCOME_UNKNOWN = "OUTCOME_UNKNOWN"
    TOO_LARGE = "TOO_LARGE"
    TIMEOUT = "TIMEOUT"
    UNSUPPORTED = "UNSUPPORTED"
    SERVER = "SERVER"
    INTERNAL = "INTERNAL"


class Failure(Exception):
    """An error for the caller. Its message says what happened, and then what to do next."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code
        self.message = message
