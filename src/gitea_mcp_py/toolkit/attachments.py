"""How attachments are listed."""

from collections.abc import Sequence

from gitea_mcp_py.gitea.models import Attachment
from gitea_mcp_py.output.report import Row
from gitea_mcp_py.output.words import format_size, one_line


def attachment_rows(assets: Sequence[Attachment]) -> list[Row]:
    return [Row(f"{_attachment_address(asset)}: {one_line(asset.name)}") for asset in assets]


def _attachment_address(asset: Attachment) -> str:
    if asset.external_url:
        return f"Linked {one_line(asset.external_url)}"
    return f"Attached /attachments/{asset.uuid} ({format_size(asset.size)})"
