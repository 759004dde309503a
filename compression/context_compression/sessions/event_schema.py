"""The fields of event records that readers rely on. Other fields, and other types of record, pass as they are."""

from typing import Annotated, Any, NotRequired, TypeVar

from pydantic import ConfigDict, Field, TypeAdapter, with_config
from typing_extensions import TypedDict  # pydantic refuses that of `typing` before Python 3.12

from context_compression.sessions.events import LAST_TIME

T = TypeVar("T")
_Items = Annotated[list[T], Field(default_factory=list)]
_Object = dict[str, Any]


@with_config(ConfigDict(strict=True, extra="allow"))
class _Fields(TypedDict):
    """Converts no value and keeps unknown fields."""


class _Event(_Fields):
    """What every record has, besides its format number."""

    type: str
    time: Annotated[float, Field(ge=0, lt=LAST_TIME)]


class _ToolCall(_Fields):
    """One call of a logged message."""

    id: Annotated[str | None, Field(default=None)]
    tool: str


class _Message(_Fields):
    """One logged message."""

    chain: str
    role: str
    tokens: int
    calls: _Items[_ToolCall]
    id: NotRequired[str | None]
    call: NotRequired[str | None]
    status: NotRequired[str | None]
    offloaded: NotRequired[str | None]
    message: NotRequired[_Object | None]
    said: NotRequired[str | None]


class _Messages(_Event):
    """Messages that were not logged before."""

    after: str
    start: int
    messages: _Items[_Message]


class _Prompt(_Event):
    """A system prompt and tools."""

    key: str
    system: _Items[_Object]
    tools: _Items[_Object]


class _Call(_Event):
    """One model call."""

    model: str
    head: str
    prompt: str
    window: int
    tokens: int
    system_tokens: int
    schema_tokens: int
    length: int
    exact: bool
    trigger: NotRequired[int | None]
    thread: NotRequired[str | None]
    agent: NotRequired[str | None]
    reply: NotRequired[str | None]
    cut: NotRequired[str | None]
    error: NotRequired[str | None]
    usage: NotRequired[_Object | None]


class _Edit(_Event):
    """One change to what the model is sent."""

    layer: str
    tokens_before: int
    tokens_after: int
    paths: _Items[str]
    indices: _Items[int]
    summary_input_tokens: NotRequired[int | None]
    summary_output_tokens: NotRequired[int | None]
    summary_cached_tokens: NotRequired[int | None]
    archive: NotRequired[str | None]
    cut: NotRequired[str | None]


class _Fault(_Event):
    """A storage error that the run went on from."""

    error: str


_ANY_TYPE: TypeAdapter[Any] = TypeAdapter(_Event)
_BY_TYPE: dict[str, TypeAdapter[Any]] = {
    "messages": TypeAdapter(_Messages),
    "prompt": TypeAdapter(_Prompt),
    "call": TypeAdapter(_Call),
    "edit": TypeAdapter(_Edit),
    "fault": TypeAdapter(_Fault),
}


def validate_event(record: _Object) -> _Object:
    """The record, with absent lists as empty ones. Raises `ValueError` if a field is missing or of the wrong type."""
    valid: _Object = _BY_TYPE.get(str(record.get("type")), _ANY_TYPE).validate_python(record)
    return valid
