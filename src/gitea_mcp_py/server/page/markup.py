"""The HTML of the page. It needs no script, and loads nothing else."""

import base64
import hashlib
import html
import re
from collections.abc import Sequence
from importlib import resources

from gitea_mcp_py import NAME
from gitea_mcp_py.gitea.policy.operations import Risk
from gitea_mcp_py.output.words import plural
from gitea_mcp_py.session.question import Argument, Choice, Item, Question, as_sentence, printable

STYLE = (resources.files(__package__) / "page.css").read_text(encoding="utf-8")
STYLE_HASH = base64.b64encode(hashlib.sha256(STYLE.encode()).digest()).decode()
CONTENT_POLICY = (
    f"default-src 'none'; style-src 'sha256-{STYLE_HASH}'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
)
KINDS = {
    Risk.CREDENTIAL: "Publishes a credential",
    Risk.PUBLISH: "Publishes private data",
    Risk.STEERED: "May publish private data",
    Risk.LOCAL_FILE: "Sends a local file",
    Risk.DESTROY: "Cannot be undone",
    Risk.CLEANUP: "Cannot be undone",
    Risk.ADMIN: "Administers the server",
    Risk.ACCESS: "Changes access",
    Risk.PROTECTIONS: "Affects a protection",
    Risk.SECRETS: "Changes a secret",
    Risk.HOOKS: "Changes where data goes",
    Risk.UNKNOWN: "Unknown operation",
}
LONGEST_INLINE_VALUE = 60
LINES_AROUND_A_MARK = 12


def question_page(question: Question) -> str:
    kinds = dict.fromkeys(words for risk, words in KINDS.items() if risk in question.risks)
    if len(question.items) == 1:
        summary = "".join(f"<p>{_text(reason)}</p>" for reason in question.items[0].reasons)
    else:
        summary = f"<ul>{''.join(map(_list_item, question.items))}</ul>"
    buttons = "".join(
        f'<button name="answer" value="{choice}" class="{choice.name.lower()}">{choice}</button>'
        for choice in question.choices
    )
    hour = f'<p class="quiet">“{Choice.HOUR}” also covers {_text(question.rule)}.</p>' if question.rule else ""
    return _document(
        "Permission needed",
        f"""<p class="quiet">{NAME} on {_text(question.host)}</p>
<h1>{_text(question.headline)}</h1>
<p class="kinds">{" ".join(f"<span>{words}</span>" for words in kinds)}</p>
{summary}
{_private_passages(question)}
{_exact_call(question)}
<form method="post"><div class="buttons">{buttons}</div>{hour}</form>""",
    )


def answered_page(question: Question, choice: Choice, *, goes_on: bool) -> str:
    """Confirm an answer. `goes_on` says that the call is still waiting for it."""
    if choice is Choice.REFUSE:
        title, outcome = "Refused", "Nothing was sent."
    else:
        title = "Allowed for an hour" if choice is Choice.HOUR else "Allowed"
        outcome = "The assistant goes on by itself." if goes_on else "Tell the assistant to try again."
    return _document(
        title,
        f'<h1>{title}</h1><p>{outcome} You can close this tab.</p><p class="quiet">{_text(question.headline)}</p>',
    )


def expired_page() -> str:
    return _document("No longer open", "<h1>No longer open</h1><p>This question was answered, or has expired.</p>")


def _document(title: str, content: str) -> str:
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title} · {NAME}</title>
<style>{STYLE}</style>
<main>
{content}
</main>
</html>"""


def _list_item(item: Item) -> str:
    reasons = "".join(f'<span class="quiet">{_text(reason)}</span>' for reason in item.reasons)
    return f"<li>{_text(as_sentence(item.action))} {reasons}</li>"


def _private_passages(question: Question) -> str:
    """Quote the private passages, unless all of them can be seen at once in the call."""
    lines = sum(text.count("\n") + 1 + len(text) // 80 for _, text in question.arguments)
    marks = question.marks if lines > LINES_AROUND_A_MARK else question.marks_elsewhere
    quoted = "".join(f'<pre dir="auto"><mark>{_text(mark)}</mark></pre>' for mark in marks)
    return f"<h2>The private {'part' if len(marks) == 1 else 'parts'}</h2>{quoted}" if marks else ""


def _exact_call(question: Question) -> str:
    """Show the call's arguments. They are folded for a batch of requests, whose list has already said it all."""
    rows = "".join(_argument(argument, question.marks) for argument in question.arguments)
    is_folded = len(question.items) > 1 and not question.marks and Risk.STEERED not in question.risks
    count = f", {plural(len(question.arguments), 'value')}" if is_folded else ""
    return f"""<details{"" if is_folded else " open"}>
<summary>The exact request <span class="quiet">({_text(question.tool)}{count})</span></summary>
<dl>{rows}</dl>
</details>"""


def _argument(argument: Argument, marks: Sequence[str]) -> str:
    is_long = len(argument.text) > LONGEST_INLINE_VALUE or "\n" in argument.text
    pattern = "|".join(map(re.escape, sorted(marks, key=len, reverse=True)))
    parts = re.split(f"({pattern})", argument.text) if marks else [argument.text]
    value = "".join(f"<mark>{_text(part)}</mark>" if at % 2 else _text(part) for at, part in enumerate(parts))
    shown = f'<pre dir="auto">\n{value}</pre>'  # a browser drops the first line break
    return f'<div class="{"long" if is_long else "short"}"><dt>{_text(argument.label)}</dt><dd>{shown}</dd></div>'


def _text(text: str) -> str:
    return html.escape(printable(text))
