"""Every option of the stack, checked at construction."""

from __future__ import annotations

from collections.abc import Callable
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

from langchain_core.language_models import BaseChatModel
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

Count = Annotated[int, Field(strict=True, gt=0)]
CountOrZero = Annotated[int, Field(strict=True, ge=0)]
Share = Annotated[float, Field(strict=True, gt=0, lt=1)]

_SMALLEST_TRIGGER = 100
_ALSO_CALLED = {"window": "max_input_tokens", "max_tokens": "max_input_tokens", "model": "summary_model"}
_SAMPLE_TEXT = "The build runs after each change, and then we check every line of the log again."


class ToolPolicy(BaseModel):
    """How one tool's results are treated: `tool_policies={"load_skill": ToolPolicy(keep=True)}`.

    A tool's own name goes before a pattern, and an earlier pattern before a later one.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    keep: bool = False
    """Whether the latest result of each distinct call stays word for word, as far as `keep_tokens` allows.

    A result that fits there is not offloaded. What is kept gives way only if the request would not fit.
    """
    offload_tokens: Count | None = None
    """Its own threshold, in the place of the stack's. A quarter of the window is still the most."""
    preview: Callable[[str], str] | None = None
    """Makes what the model sees under an offloaded result's pointer, from its whole text.

    It is cut to `preview_tokens`. If it raises, the built-in preview is used, with a warning.
    """


class CompressionConfig(BaseModel):
    """The options of `compression_middleware` and of each layer; see docs/configuration.md.

    A "share" is a fraction of the budget: the tokens that messages may take before the trigger.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True)

    max_input_tokens: Count | None = None
    """The model's window. Default: the profile of each request's model."""
    reply_tokens: CountOrZero | None = None
    """Room kept for the reply. Default: the model's `max_tokens`, from 3% to half of the window.

    `ChatAnthropic`'s default `max_tokens` does not count; its thinking budget plus 4,096 does.
    """
    token_counter: Callable[[str], int] | None = Field(default=None, repr=False)
    """Counts the tokens of a text. Default: tiktoken's `o200k_base`."""
    preset: Literal["balanced", "economy"] = "balanced"
    """`economy` also compresses early, when that costs less than carrying the history."""
    trigger: float | int = 0.85
    """When to compress: a fraction of the window, or a number of tokens."""
    working_tokens: Count = 26_000
    """Under `economy`, the size of history at which to compress. If it is not set, prices decide.

    Set or not, it caps the budget that `summarize_to`, `keep_recent` and the default `notes_tokens` go by.
    """
    cache_seconds: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    """How long the provider keeps an unused prompt cache; 0 never cuts on that account. Default: by provider."""
    cache_control: bool = True
    """Whether to ask Claude to cache the request, unless something else already does."""

    offload_tokens: Count = 20_000
    """Larger results are offloaded. Capped at a quarter of the window."""
    preview_lines: CountOrZero = 10
    """Opening lines shown of an offloaded result."""
    preview_tokens: Count = 1_000
    """The most that one preview may take."""
    real_paths: bool = False
    """Whether a preview shows its file's path on this machine, for an agent with its own shell or file tools."""

    max_result_chars: Count = 500_000_000
    """A longer result is not stored: the model gets a tool error that asks for less."""

    tool_policies: dict[str, ToolPolicy] = {}
    """By a tool's name, or a pattern such as `mcp__github__*`."""
    keep_tokens: Count | None = None
    """Room for kept results, pinned messages, skills and the to-do list. Default: 15% of the budget, up to 20,000."""

    truncate_to: Share = 0.45
    """The share that a batch of layer 2 must get down to."""
    keep_recent: Share = 0.10
    """The share taken by the recent rounds that stay whole. The newest always does."""
    clear_tokens: Count = 100
    """Smaller arguments and results are not worth a pointer."""
    write_tools: tuple[str, ...] = ()
    """Tools to treat as writes, beside those recognised by name or shape."""

    user_tools: tuple[str, ...] = ()
    """Tools whose results are the user's own words, beside those recognised by name."""

    summary_model: BaseChatModel | str | None = Field(default=None, repr=False)
    """A chat model or "provider:name". Default: the model of the request."""
    summary_prompt: Annotated[str, Field(min_length=1)] | None = None
    """Replaces the instructions to the summary model. The earlier notes and the conversation follow it."""
    summary_timeout: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 120.0
    """Seconds to wait for the summary model before a digest made by code is used."""
    background_notes: bool = True
    """Whether notes are taken early, beside the agent's work. Turn it off on a host that freezes between requests."""
    summarize_to: Share = 0.30
    """The share that a summary and the recent rounds aim at together. The list of names comes on top."""
    user_tokens: Count | None = None
    """Room in a summary for the user's later messages. Default: a fifth of the budget."""
    notes_tokens: Count | None = None
    """Room in a summary for the notes. Default: a quarter of the budget, up to 12,000."""
    ledger_share: Annotated[float, Field(strict=True, ge=0, le=0.3)] = 0.08
    """The share for the list of names that have left the context; 0 for no list."""
    compact_tool: bool = False
    """Whether the model gets a tool with which to compact its own conversation."""
    prune_state: bool = False
    """Whether archived messages also leave graph state."""

    progress_events: bool = False
    """Whether the custom stream also gets events that are not edits."""
    record: Literal["edits", "all"] = "edits"
    """`all` logs every message's text, so that any step can be inspected."""
    redact: Callable[[str], str] | None = Field(default=None, repr=False)
    """Masks secrets in a text. All that is stored, logged or summarised has been through it."""
    user_separator: Annotated[str, Field(min_length=1)] | None = None
    """With ":", recall in thread `ann:tuesday` also covers what was said in `ann:monday`."""

    @model_validator(mode="before")
    @classmethod
    def _known_options(cls, options: Any) -> Any:
        for name in options if isinstance(options, dict) else ():
            check_option_name(name)
        return options

    @field_validator("token_counter")
    @classmethod
    def _counts_text(cls, counter: Callable[[str], int] | None) -> Callable[[str], int] | None:
        wanted = "token_counter takes a str, not a list of messages, and returns its tokens as an int"
        try:
            tokens = counter(_SAMPLE_TEXT) if counter else 1
        except Exception as error:
            raise ValueError(f"{wanted}; given a str it raised {error!r}") from error
        if not isinstance(tokens, int) or not 0 < tokens <= len(_SAMPLE_TEXT):
            raise ValueError(f"{wanted}; for {len(_SAMPLE_TEXT)} characters it returned {tokens!r:.40}")
        return counter

    @field_validator("trigger", mode="plain")
    @classmethod
    def _fraction_or_tokens(cls, value: Any) -> float | int:
        if isinstance(value, float) and 0 < value <= 1:
            return value
        if isinstance(value, int) and value >= _SMALLEST_TRIGGER:
            return value
        raise ValueError(
            f"trigger is a fraction of the window (0.85) or {_SMALLEST_TRIGGER} tokens or more (100_000), not {value!r}"
        )

    @field_validator("summary_model", mode="plain")
    @classmethod
    def _model_or_name(cls, value: Any) -> Any:
        if value is None or (isinstance(value, str) and value.strip()) or hasattr(value, "ainvoke"):
            return value
        raise ValueError(f'summary_model is a chat model or "provider:name", not {value!r}')

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        window = self.max_input_tokens
        if window and isinstance(self.trigger, int) and self.trigger > window:
            raise ValueError(f"trigger ({self.trigger:,}) must not exceed max_input_tokens ({window:,})")
        if window and self.reply_tokens and self.reply_tokens >= window:
            raise ValueError(f"reply_tokens must be less than max_input_tokens ({window:,})")
        if self.keep_recent >= min(self.truncate_to, self.summarize_to):
            raise ValueError(f"keep_recent ({self.keep_recent}) must be less than truncate_to and summarize_to")
        return self


def check_option_name(name: str) -> None:
    known = CompressionConfig.model_fields
    if name not in known:
        near = _ALSO_CALLED.get(name) or next(iter(get_close_matches(name.lower(), known, n=1)), None)
        hint = f"Did you mean {near}?" if near else f"The options are {', '.join(sorted(known))}."
        raise ValueError(f"there is no option {name!r}. {hint}")


_NO_POLICY = ToolPolicy()


def policy_for(tool: str, config: CompressionConfig) -> ToolPolicy:
    """That of its own name, or else of the first pattern that matches."""
    policies = config.tool_policies
    return policies.get(tool) or next((policies[name] for name in policies if fnmatchcase(tool, name)), _NO_POLICY)


def offload_tokens_for(tool: str, config: CompressionConfig) -> int:
    return policy_for(tool, config).offload_tokens or config.offload_tokens


def given_options(config: CompressionConfig) -> dict[str, Any]:
    """The options that were set, as opposed to left at their default."""
    return {name: getattr(config, name) for name in config.model_fields_set}


def make_config(config: CompressionConfig | None = None, **options: Any) -> CompressionConfig:
    """`config` with `options` on top. A known option that is None counts as left out."""
    if not isinstance(config, CompressionConfig | None):
        raise ValueError(f"config is a CompressionConfig, not a {type(config).__name__}.")
    known = CompressionConfig.model_fields
    given = {name: value for name, value in options.items() if value is not None or name not in known}
    if config is None:
        return CompressionConfig(**given)
    return CompressionConfig(**given_options(config) | given) if given else config
