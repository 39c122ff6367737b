"""The proof that a write comes from the executor. An import contract keeps every tool from making one."""

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.http.messages import Request


class Permit:
    """Lets the transport or git send a write."""


def require_permit(request: Request, permit: Permit | None) -> None:
    if request.is_write and not isinstance(permit, Permit):
        raise Failure(Code.INTERNAL, f"{request} was not sent: only the executor may write.")
