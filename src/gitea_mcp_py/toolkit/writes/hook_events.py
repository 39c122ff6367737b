"""The events of a webhook. Gitea shows "issues" and "pull_request" for single events, but reads them as groups."""

from collections.abc import Collection, Iterable

GROUPS = {
    "issues": ("issue_assign", "issue_label", "issue_milestone", "issue_comment"),
    "pull_request": tuple(
        f"pull_request_{kind}"
        for kind in ("assign", "label", "milestone", "comment", "review", "review_request", "sync")
    ),
}
# Forgejo and older versions of Gitea show these for the event that switches them on, and ignore them in a request.
IMPLIED = {
    "pull_request_review_approved": "pull_request_review",
    "pull_request_review_rejected": "pull_request_review",
    "pull_request_review_comment": "pull_request_comment",
}


def without_implied(shown: Iterable[str]) -> set[str]:
    return {IMPLIED.get(event, event) for event in shown}


def meant_events(asked: Iterable[object], current: Collection[str]) -> list[str]:
    """Return the events that a change asks for, as Gitea will show them.

    The name of a group stands for all of it, unless it was copied from a list that has only a part of that group.
    """
    wanted, present = without_implied([str(event).strip().lower() for event in asked]), without_implied(current)
    for group, members in GROUPS.items():
        is_copied = not wanted.isdisjoint(members) or (group in present and not present.issuperset(members))
        if group in wanted and not is_copied:
            wanted.update(members)
    return sorted({event.removesuffix("_only") for event in wanted})


def events_to_send(shown: Collection[str]) -> list[str]:
    """Spell events so that Gitea switches on exactly these."""
    return sorted(f"{event}_only" if event in GROUPS else event for event in without_implied(shown))
