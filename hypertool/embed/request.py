"""A model's call of `execute`, whichever host it came through."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from hypertool.session import EXECUTE_SCHEMA
from hypertool_sandbox.plain import sendable

_FIELDS: Any = EXECUTE_SCHEMA["properties"]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", title="execute")

    code: str = Field(description=_FIELDS["code"]["description"])
    reuse: bool | None = Field(default=True, description=_FIELDS["reuse"]["description"])

    @property
    def reuses(self) -> bool:
        return self.reuse is not False  # Strict modes make a model send null for what it leaves out.


def complaint(error: ValidationError) -> str:
    """For the model, which can then call again."""
    problems = (f"{'.'.join(map(str, each['loc']))[:60] or 'arguments'}: {each['msg']}" for each in error.errors()[:5])
    return sendable(f"Nothing was run. {'; '.join(problems)}. Pass one block of Python as the string `code`.")
