"""The mistakes that a newcomer makes get an error that gives the fix."""

import copy

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from openai import OpenAI

from context_compression import CompressionConfig, compact, compressed, compression_middleware, deep_agent_middleware
from context_compression.memory import chat_memory
from tests.support import Provider, Rig


@pytest.mark.parametrize(
    ("create", "stack"),
    [(create_agent, compression_middleware), (create_agent, chat_memory), (create_deep_agent, deep_agent_middleware)],
)
def test_the_list_inside_another_list(create, stack):
    with pytest.raises(AttributeError, match="a list of middleware already"):
        create(Provider(), [], middleware=[stack("memory://")])


def test_it_is_still_a_list():
    stack = compression_middleware("memory://")
    assert isinstance(stack, list) and stack[:1] + stack[1:] == stack == copy.copy(stack)


@pytest.mark.parametrize("make", [compression_middleware, chat_memory, CompressionConfig])
@pytest.mark.parametrize(
    ("option", "hint"),
    [("window", "mean max_input_tokens"), ("triger", "mean trigger"), ("zzz", "The options are background_notes")],
)
def test_an_unknown_option(make, option, hint):
    with pytest.raises(ValueError, match=hint):
        make(**{option: 1_000})


def test_a_preset_in_the_place_of_the_workspace(caplog):
    compression_middleware("economy")
    assert "pass preset='economy'" in caplog.text


@pytest.mark.parametrize("config", ["t", {"thread_id": "t"}, None])
def test_a_thread_id_in_the_place_of_a_config(config):
    with pytest.raises(ValueError, match="config is that of a run"):
        compact(Rig(checkpointer=InMemorySaver()).agent, config)


def test_a_streaming_helper_in_the_place_of_create():
    with pytest.raises(TypeError, match="stream=True"):
        compressed(OpenAI(api_key="none").responses.stream, "memory://")
