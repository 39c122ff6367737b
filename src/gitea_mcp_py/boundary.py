"""Where our tools meet the SDK: flat schemas go out, arguments are cleaned, and failures become results."""

import base64
import inspect
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.types import CallToolResult, ImageContent, InputRequiredResult, TextContent, ToolAnnotations
from mcp.types import Tool as ListedTool

from gitea_mcp_py import NAME, __version__
from gitea_mcp_py.app import App
from gitea_mcp_py.arguments import clean_arguments, flatten
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.runner import Progress, Runner
from gitea_mcp_py.text.budget import flag_hidden
from gitea_mcp_py.text.words import quoted, suggest
from gitea_mcp_py.tools import TOOLS, Effect, Tool
from gitea_mcp_py.views.content import Picture


class GiteaServer(MCPServer[None]):
    def __init__(self, app: App, instructions: str, token: Callable[[], str]) -> None:
        """`token` gives the token of whoever is calling."""

        @asynccontextmanager
        async def lifespan(_: MCPServer[None]) -> AsyncIterator[None]:
            try:
                yield
            finally:
                await app.close()

        super().__init__(NAME, version=__version__, instructions=instructions, lifespan=lifespan, log_level=None)
        self.runner = Runner(app)
        self.token = token
        self._tools: dict[str, Tool] = {}
        self._listed: dict[str, ListedTool] = {}

    def register(self, tool: Tool) -> None:
        self._tools[tool.name] = tool
        defaults = {parameter.name: parameter.default for parameter in tool.parameters}

        async def handle(sdk: Context[None, Any], **arguments: Any) -> CallToolResult:
            async def progress(seconds: float, status: str) -> None:
                await sdk.report_progress(seconds, message=status)

            given = {name: value for name, value in arguments.items() if value != defaults[name]}
            return await self._outcome(tool, given, progress)

        sdk = inspect.signature(handle).parameters["sdk"]
        handle.__signature__ = inspect.Signature([sdk, *tool.parameters])  # type: ignore[attr-defined]
        reads = tool.effect is Effect.READS
        self.add_tool(
            handle,
            name=tool.name,
            title=tool.title,
            description=tool.description,
            annotations=ToolAnnotations(
                read_only_hint=reads,
                destructive_hint=tool.effect is Effect.CHANGES,
                idempotent_hint=reads,
                open_world_hint=False,
            ),
            structured_output=False,
        )

    def offers(self, name: str) -> bool:
        return name in self._tools

    async def list_tools(self) -> list[ListedTool]:
        if not self._listed:
            for listed in await super().list_tools():
                self._listed[listed.name] = listed.model_copy(update={"input_schema": flatten(listed.input_schema)})
        return list(self._listed.values())

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[None, Any] | None = None
    ) -> CallToolResult | InputRequiredResult:
        try:
            cleaned = await self._cleaned(name, arguments)
        except Failure as failure:
            return self._error(failure)
        return await super().call_tool(name, cleaned, context)

    async def run_tool(self, name: str, arguments: Mapping[str, Any]) -> str | Picture:
        """For a resource, whose arguments are plain values."""
        return await self.runner.run(self._tools[name], await self._cleaned(name, arguments), self.token())

    async def _cleaned(self, name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        if not self.offers(name):
            raise self._not_offered(name)
        await self.list_tools()
        return clean_arguments(arguments, self._listed[name].input_schema)

    async def _outcome(self, tool: Tool, arguments: Mapping[str, Any], progress: Progress) -> CallToolResult:
        try:
            result = await self.runner.run(tool, arguments, self.token(), progress)
        except Failure as failure:
            return self._error(failure)
        if isinstance(result, Picture):
            image = ImageContent(data=base64.b64encode(result.data).decode(), mime_type=result.media_type)
            return CallToolResult(content=[image, TextContent(text=self.runner.safe(result.caption, self.token()))])
        return CallToolResult(content=[TextContent(text=result)])

    def error_text(self, failure: Failure) -> str:
        printable = str(failure).encode(errors="backslashreplace").decode()  # it may quote a lone surrogate
        return self.runner.safe(flag_hidden(printable), self.token())

    def _error(self, failure: Failure) -> CallToolResult:
        return CallToolResult(content=[TextContent(text=self.error_text(failure))], is_error=True)

    def _not_offered(self, name: str) -> Failure:
        for tool in TOOLS:
            if tool.name == name:
                self.runner.require_offered(tool)
        return Failure(Code.NOT_FOUND, f"There is no tool {quoted(name)}. {suggest(name, self._tools)}")
