"""A model that makes the call it is told to, over the APIs of three makers, and keeps what it is shown."""

import json
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

Json = dict[str, Any]


class OfferedTool(NamedTuple):
    description: str
    schema: Json
    namespace: str = ""


@dataclass
class ToolCall:
    id: str
    name: str
    """As the client spells it."""
    arguments: Json | str
    """Text is for a tool that takes a program."""
    was_made: bool = False
    result: str | None = None


def text_of(content: str | list[Json]) -> str:
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


class ChatCompletions:
    def tools(self, request: Json) -> dict[str, OfferedTool]:
        functions = [tool["function"] for tool in request.get("tools", [])]
        return {each["name"]: OfferedTool(each["description"], each["parameters"]) for each in functions}

    def results(self, request: Json) -> dict[str, str]:
        messages = [message for message in request["messages"] if message["role"] == "tool"]
        return {message["tool_call_id"]: text_of(message["content"]) for message in messages}

    def reply(self, _request: Json, call: ToolCall | None) -> list[Json | str]:
        delta, reason = {"content": "Done."}, "stop"
        if call:
            function = {"name": call.name, "arguments": json.dumps(call.arguments)}
            delta = {"tool_calls": [{"index": 0, "id": call.id, "type": "function", "function": function}]}
            reason = "tool_calls"
        return [
            {"choices": [{"index": 0, "delta": delta}]},
            {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]},
            "[DONE]",
        ]


class Responses:
    def tools(self, request: Json) -> dict[str, OfferedTool]:
        return {
            each["name"]: OfferedTool(each["description"], each.get("parameters", {}), group["name"])
            for holder in (request, *request["input"])
            for group in holder.get("tools", [])
            if group["type"] == "namespace"
            for each in group["tools"]
        }

    def results(self, request: Json) -> dict[str, str]:
        outputs = [item for item in request["input"] if item.get("type", "").endswith("_call_output")]
        return {item["call_id"]: text_of(item["output"]) for item in outputs}

    def reply(self, request: Json, call: ToolCall | None) -> list[Json | str]:
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
        if call:
            item = {"call_id": call.id, "namespace": self.tools(request)[call.name].namespace, "name": call.name}
            if isinstance(call.arguments, str):
                item |= {"type": "custom_tool_call", "input": call.arguments}
            else:
                item |= {"type": "function_call", "arguments": json.dumps(call.arguments)}
        return [
            {"type": "response.created", "response": {"id": "response"}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": "response"}},
        ]


class GenerateContent:
    def tools(self, request: Json) -> dict[str, OfferedTool]:
        return {
            each["name"]: OfferedTool(each["description"], each.get("parametersJsonSchema", {}))
            for group in request.get("tools", [])
            for each in group.get("functionDeclarations", [])
        }

    def results(self, request: Json) -> dict[str, str]:
        parts = [part for content in request["contents"] for part in content["parts"]]
        answers = [part["functionResponse"] for part in parts if "functionResponse" in part]
        return {answer["id"]: "\n".join(map(str, answer["response"].values())) for answer in answers}

    def reply(self, _request: Json, call: ToolCall | None) -> list[Json | str]:
        part: Json = {"text": "Done."}
        if call:
            part = {"functionCall": {"id": call.id, "name": call.name, "args": call.arguments}}
        return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


class Messages:
    def tools(self, request: Json) -> dict[str, OfferedTool]:
        listed = [each for each in request.get("tools", []) if "input_schema" in each]
        return {each["name"]: OfferedTool(each["description"], each["input_schema"]) for each in listed}

    def results(self, request: Json) -> dict[str, str]:
        contents = [message["content"] for message in request["messages"] if isinstance(message["content"], list)]
        answers = [block for content in contents for block in content if block["type"] == "tool_result"]
        return {answer["tool_use_id"]: text_of(answer["content"]) for answer in answers}

    def reply(self, _request: Json, call: ToolCall | None) -> list[Json | str]:
        block, delta, reason = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}, "end_turn"
        if call:
            block = {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}
            delta, reason = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}, "tool_use"
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": secrets.token_hex(), "role": "assistant", "model": "scripted", "content": [], "usage": usage}
        return [
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
            {"type": "message_stop"},
        ]


Api = ChatCompletions | Responses | GenerateContent | Messages
APIS: dict[str, Api] = {
    "/chat/completions": ChatCompletions(),
    "/responses": Responses(),
    ":streamGenerateContent?alt=sse": GenerateContent(),
    "/messages?beta=true": Messages(),
}


class ScriptedModel(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.calls: list[ToolCall] = []
        self.tools: dict[str, OfferedTool] = {}
        """Those of the last request."""
        self.request: Json = {}

    def will_call(self, name: str, arguments: Json | str) -> ToolCall:
        self.calls.append(ToolCall(f"call_{len(self.calls) + 1}", name, arguments))
        return self.calls[-1]

    def answer(self, api: Api, request: Json) -> list[Json | str]:
        tools = api.tools(request)
        if not tools:  # the client wants a title or a summary
            return api.reply(request, None)
        self.request, self.tools = request, tools
        call = self.calls[-1]
        if not call.was_made and call.name in tools:
            call.was_made = True
            return api.reply(request, call)
        for call_id, result in api.results(request).items():
            if call_id.endswith(call.id):
                call.result = result
        return api.reply(request, None)


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedModel

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        api = next((api for ending, api in APIS.items() if self.path.endswith(ending)), None)
        if api is None:
            self.send_error(404)
            return
        events = self.server.answer(api, json.loads(body))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events:
            if isinstance(api, Messages):
                self.wfile.write(f"event: {event['type']}\n".encode())
            self.wfile.write(f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode())

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def running_model() -> Iterator[ScriptedModel]:
    with ScriptedModel() as model:
        threading.Thread(target=model.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield model
        finally:
            model.shutdown()
