"""`Session`: one conversation's variables, on connections that all conversations share."""

import keyword
from collections.abc import Callable, Mapping
from typing import Any, Literal, Self

from pydantic_core import to_jsonable_python

from hypertool.blocks.conversation import Conversation
from hypertool.catalog.catalog import Catalog
from hypertool.outcome import Outcome
from hypertool.portal import Portal
from hypertool_sandbox.plain import ArgumentConverter, NotData, TooDeep, TooLarge

_DESCRIPTION_BUDGET = 12_000
EXECUTE_SCHEMA = {
    "type": "object",
    "properties": {
        "code": {"type": "string", "description": "One block of Python."},
        "reuse": {
            "type": "boolean",
            "default": True,
            "description": "False repeats the writes of a block that failed.",
        },
    },
    "required": ["code"],
}


class Session:
    """Get one from `HyperTool.session()`. Its blocks run in turn, and share their variables."""

    def __init__(self, conversation: Conversation, portal: Portal, on_close: Callable[["Session"], None]) -> None:
        self._conversation, self._portal, self._on_close = conversation, portal, on_close
        self._described: tuple[Catalog, str] | None = None

    @property
    def description(self) -> str:
        """What the model is told about `execute`. It changes only when the tools do, which keeps prompt caches warm."""
        catalog = self._conversation.catalog()
        if not self._described or self._described[0] is not catalog:
            config = self._conversation.shared.config
            budget = config.settings.limits.max_description or _DESCRIPTION_BUDGET
            self._described = catalog, config.mask(self._conversation.manual().description(budget))
        return self._described[1]

    def tool_spec(self, format: Literal["openai", "openai-responses", "anthropic"]) -> dict[str, Any]:
        """`execute` as a tool definition for that API."""
        named, schema = {"name": "execute", "description": self.description}, to_jsonable_python(EXECUTE_SCHEMA)
        specs: dict[str, dict[str, Any]] = {
            "openai": {"type": "function", "function": named | {"parameters": schema}},
            "openai-responses": {"type": "function", **named, "parameters": schema, "strict": False},
            "anthropic": named | {"input_schema": schema},
        }
        if format not in specs:
            raise ValueError(f"tool_spec takes one of {', '.join(specs)}, not {format!r}.")
        return specs[format]

    async def execute(self, code: str, *, variables: Mapping[str, Any] | None = None, reuse: bool = True) -> Outcome:
        """Runs one block. Whatever the block does, the answer is an outcome and not an exception.

        `variables` are set first, as JSON data. With `reuse=False`, the writes of a block that failed are sent again.
        """
        self._check_open()
        if not isinstance(code, str):
            raise TypeError(f"code must be a string, not {type(code).__name__}.")
        data = self._as_data(variables) if variables else {}
        return await self._portal.call(self._conversation.execute(code, data, reuse=reuse))

    def execute_sync(self, code: str, *, variables: Mapping[str, Any] | None = None, reuse: bool = True) -> Outcome:
        """`execute`, for code that is not on HyperTool's event loop."""
        self._check_open()
        return self._portal.call_sync(self.execute(code, variables=variables, reuse=reuse))

    async def reset(self) -> None:
        """Forgets the variables, and the writes of blocks that failed."""
        self._check_open()
        await self._portal.call(self._conversation.reset())

    def reset_sync(self) -> None:
        self._check_open()
        self._portal.call_sync(self.reset())

    def _check_open(self) -> None:
        if self._conversation.closed:
            raise RuntimeError("This session is closed.")

    def _as_data(self, variables: Mapping[str, Any]) -> dict[str, Any]:
        limits = self._conversation.shared.config.settings.limits
        converter = _VariableConverter(limits.max_value_mb << 20, limits.max_depth)
        data = {}
        for name, value in variables.items():
            if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name) or name.startswith("__"):
                raise ValueError(f"variables: {name!r} can't be the name of a variable.")
            try:
                data[name] = converter.convert(value)
            except (NotData, TooLarge, TooDeep) as error:
                problem = str(error) or "it is past hypertool.limits.max_value_mb or max_depth"
                raise ValueError(f"variables[{name!r}]: {problem}.") from None
        return data

    async def __aenter__(self) -> Self:
        self._check_open()
        return self

    async def __aexit__(self, *_: object) -> None:
        if not self._conversation.closed:
            self._on_close(self)
            await self._portal.call(self._conversation.close())

    def __enter__(self) -> Self:
        self._check_open()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._conversation.closed:
            self._portal.call_sync(self.__aexit__())


class _VariableConverter(ArgumentConverter):
    def opaque(self, value: Any) -> Any:
        is_model = hasattr(value, "model_dump") and not isinstance(value, type)
        return self.convert(value.model_dump(mode="json")) if is_model else super().opaque(value)
