"""Refusing a bad input on queueing, before any model loads: once, on that input, and off the event loop."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any

from aiohttp import web

from ..anygamerenderer.errors import InputError

QUEUEING_BYTES = 2**18
"""The most text that queueing parses. JSON's parser holds the GIL, so a thread would not spare the event loop."""

_inputs_at_fault: ContextVar[dict[str, set[str]]] = ContextVar("inputs_at_fault")
"""For the request that is being validated, the inputs that each of our messages is about."""


async def first_fault(**checks: Callable[[], object]) -> bool | str:
    """What `validate_inputs` returns: the first check's error, or True. Each check is named after its input."""
    for name, check in checks.items():
        try:
            await asyncio.to_thread(check)
        except InputError as error:
            _inputs_at_fault.get({}).setdefault(str(error), set()).add(name)
            return str(error)
    return True


@web.middleware
async def blame_one_input(
    request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
) -> web.StreamResponse:
    """Drop the copies of our refusals from the answer to POST /prompt.

    ComfyUI repeats a refusal for every input that `validate_inputs` takes, and has no way to name one.
    """
    at_fault: dict[str, set[str]] = {}
    _inputs_at_fault.set(at_fault)
    response = await handler(request)
    if at_fault and isinstance(response, web.Response) and response.text:
        answer = json.loads(response.text)
        for node in answer.get("node_errors", {}).values():
            node["errors"] = [error for error in node["errors"] if not _is_copy(error, at_fault)]
        response.text = json.dumps(answer)
    return response


def _is_copy(error: dict[str, Any], at_fault: dict[str, set[str]]) -> bool:
    name = error.get("extra_info", {}).get("input_name")
    message = error.get("details", "").removeprefix(f"{name} - ")
    return message in at_fault and name not in at_fault[message]
