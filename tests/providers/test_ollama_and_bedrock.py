"""Ollama's and Bedrock's real clients: a window that is never refused, and refusals that name none."""

import pytest
from langchain_core.messages import AIMessage

from context_compression.model_info import chat_model_info
from tests.providers.bedrock import Converse, ConverseHandler, bedrock_client
from tests.providers.ollama import Ollama, OllamaHandler, ollama_client
from tests.providers.test_overflow import WINDOW, history
from tests.support import Rig, fetching


@pytest.fixture
def ollama(server, monkeypatch):
    monkeypatch.setattr(server, "RequestHandlerClass", OllamaHandler)
    server.play(Ollama(WINDOW), fetching(10), 10**9)
    return server


@pytest.fixture
def bedrock(server, monkeypatch):
    monkeypatch.setattr(server, "RequestHandlerClass", ConverseHandler)
    server.play(Converse(), [], WINDOW)
    return server


def test_ollama_alone_drops_messages_without_an_error(ollama):
    assert Rig(model=ollama_client(ollama.url), layers=[]).run()[-1].text == "Done."
    assert ollama.api.dropped


@pytest.mark.parametrize("configured", [None, 100_000])
def test_num_ctx_is_the_window(ollama, configured):
    model = ollama_client(ollama.url, num_ctx=5_000)
    assert Rig(model=model, summary_model=None, max_input_tokens=configured).run()[-1].text == "Done."
    assert (ollama.api.dropped, ollama.api.questions) == (0, 0)


def test_a_bound_num_ctx_that_is_never_sent_is_not_believed(ollama):
    Rig(model=ollama_client(ollama.url).bind(options={"num_ctx": 50_000})).run()
    assert "num_ctx" not in ollama.accepted[0]["options"]
    assert ollama.api.dropped == 0


@pytest.mark.parametrize("how", ["invoke", "ainvoke"])
def test_without_num_ctx_the_server_is_asked_before_the_first_call(ollama, how):
    assert Rig(model=ollama_client(ollama.url), summary_model=None).run(history(), how=how)[-1].text == "Done."
    assert (ollama.api.dropped, ollama.api.questions) == (0, 2)


def test_a_server_that_does_not_tell_gives_one_warning_that_says_what_to_pass(ollama, caplog):
    ollama.api.tells_window = False
    Rig(model=ollama_client(ollama.url)).run()
    assert caplog.text.count("Pass num_ctx") == 1


@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
def test_bedrock_s_refusal_is_recovered_and_every_request_is_valid(bedrock, streamed):
    bedrock.script = fetching(10)
    model = bedrock_client(bedrock.url)
    rig = Rig(model=model, summary_model=None)
    assert _last_text(rig, history(), streamed) == "Done."
    assert 1 <= len(bedrock.refused) <= 3
    assert len(bedrock.accepted) == 11


@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
def test_bedrock_s_cut_off_reply_is_asked_for_again(bedrock, streamed):
    bedrock.script = [AIMessage("The answer is", response_metadata={"stopReason": "model_context_window_exceeded"})]
    rig = Rig(model=bedrock_client(bedrock.url), max_input_tokens=WINDOW)
    assert _last_text(rig, history(4), streamed) == "Done."
    assert bedrock.sizes[1] < bedrock.sizes[0]


@pytest.mark.parametrize(("kind", "binds"), [("enabled", True), ("adaptive", False)])
def test_only_extended_thinking_binds_a_turn_on_bedrock(bedrock, kind, binds):
    model = bedrock_client(bedrock.url, additional_model_request_fields={"thinking": {"type": kind}})
    assert chat_model_info(model, {}).binds_open_turn is binds


def _last_text(rig, messages, streamed):
    """A listener for tokens is what makes this client stream."""
    modes = ["values", "messages"] if streamed else ["values"]
    parts = list(rig.agent.stream({"messages": messages}, {"recursion_limit": 1_000}, stream_mode=modes))
    assert any(mode == "messages" and part[0].type == "AIMessageChunk" for mode, part in parts) == streamed
    return [part for mode, part in parts if mode == "values"][-1]["messages"][-1].text
