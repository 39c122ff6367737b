"""The executor, which makes every write.

A tool describes a `change`, and hands it to a `writer` inside one of the `executor`'s tasks. The executor takes the
locks, applies the `rules`, asks once, sends, reads afresh and compares. `plain` describes any request of the API as a
change, so that a new tool seldom has to.
"""

from gitea_mcp_py.toolkit.writes.change import Change, CommitMessage, NewText, Push, Sent, SetChange, Waiver
from gitea_mcp_py.toolkit.writes.executor import write_each, write_in_each_repository, write_one
from gitea_mcp_py.toolkit.writes.turns import Task
from gitea_mcp_py.toolkit.writes.writer import Writer

__all__ = [
    "Change",
    "CommitMessage",
    "NewText",
    "Push",
    "Sent",
    "SetChange",
    "Task",
    "Waiver",
    "Writer",
    "write_each",
    "write_in_each_repository",
    "write_one",
]
