"""What goes out, and what a caller is told about bad input."""

import functools
import json

import anthropic
import pytest
from langchain_core.messages import AIMessage, HumanMessage

from context_compression import compressed
from tests.providers.rules import unmarked
from tests.sdk.loops import APIS, TASK
from tests.sdk.test_loops import busy, edits, said
from tests.support import STORED, calling, prose, summarizer, work

MARKER = {"type": "ephemeral"}


@pytest.mark.parametrize("provider", APIS)
def test_a_short_history_goes_out_as_the_bare_client_sends_it(start, server, provider):
    loop = start(provider, work(3, tokens=100, say=20), cache_control=False).run().say("More.")
    loop.history[-1]["name" if provider == "chat" else "x_trace"] = "kept"
    loop.call(tool_choice=loop.sdk.omit, timeout=loop.sdk.NOT_GIVEN, extra_body={"x": 1})
    loop.sdk_create(**loop.arguments, **{loop.items: loop.history}, extra_body={"x": 1})
    ours, bare = server.accepted[-2:]
    assert [(tool.get("function") or tool)["name"] for tool in ours["tools"][2:]] == ["recall_read", "recall_search"]
    assert {**ours, "tools": ours["tools"][:2]} == bare and len(loop.arguments["tools"]) == 2


@pytest.mark.parametrize("provider", APIS)
def test_a_request_with_no_tools_gets_none(start, server, provider):
    loop = start(provider).say()
    loop.call(tools=loop.sdk.omit)
    assert "tools" not in server.summaries[0] and server.accepted == []


def dicts_in(value, of):
    """The dicts, at any depth, that `of` picks."""
    found = [value] if isinstance(value, dict) and of(value) else []
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    return found + [picked for item in inner for picked in dicts_in(item, of)]


def is_call_or_result(item):
    kinds = ("function", "function_call", "function_call_output", "tool_use", "tool_result")
    return item.get("type") in kinds or item.get("role") == "tool"


@pytest.mark.parametrize("provider", APIS)
def test_edited_calls_and_results_keep_their_unknown_fields(start, server, provider, monkeypatch):
    writes = [calling("write_file", path=f"{n}.py", content=prose(900, n)) for n in range(6)]
    loop = start(provider, [calling("fetch", tokens=3_000), *writes], dicts=True)
    if provider == "chat":
        monkeypatch.setattr(server.api, "check", lambda body: None)  # OpenAI itself takes no unknown field

    def tag():
        for item in dicts_in(loop.history, is_call_or_result):
            item["x_trace"] = "kept"

    loop.run(before_each=tag)
    shown = [item for sent in loop.sent for item in dicts_in(sent, is_call_or_result)]
    assert all(item["x_trace"] == "kept" for item in shown)
    assert any("[moved to" in said(item) for item in shown) and any("[offloaded to" in said(item) for item in shown)


@pytest.mark.parametrize("inner", [False, True], ids=["on the result", "inside the result"])
def test_a_moving_cache_marker_is_no_edit_and_is_sent_where_it_is(start, server, inner, monkeypatch):
    script = busy()
    # Usage is archived with each reply, so it must not depend on where the marker is.
    monkeypatch.setattr("tests.providers.claude_cache.ClaudeCache.use", lambda *_: {})
    plain = start("claude", script, cache_control=False).run()
    expected, logged = plain.sent, edits(plain)
    loop = start("claude", script, dicts=True)

    def move_marker():
        for block in dicts_in(loop.history, lambda item: "cache_control" in item):
            del block["cache_control"]
        holder = loop.history[-1]
        if inner and len(loop.history) > 1:
            holder = holder["content"][0]
        if isinstance(holder["content"], str):
            holder["content"] = [{"type": "text", "text": holder["content"]}]
        holder["content"][0]["cache_control"] = MARKER

    loop.run(before_each=move_marker)
    assert loop.sent == expected and edits(loop) == logged
    assert all(
        json.dumps(sent).count("cache_control") == 1 == json.dumps(sent[-1]).count("cache_control")
        for sent in (body["messages"] for body in server.accepted)
    )


@pytest.mark.parametrize("provider", ["claude", "claude-extended", "claude-adaptive"])
def test_results_and_text_in_one_user_message(start, server, provider):
    loop = start(provider, busy()).say()
    while loop.step():
        loop.history[-1]["content"].append({"type": "text", "text": "Mind the budget."})
    first = loop.sent[1][-1]["content"]
    assert [block["type"] for block in first] == ["tool_result", "tool_result", "text"]
    assert STORED.search(said(first[0])) and first[1:] == unmarked(loop.history[2]["content"][1:])
    assert server.refused == [] and "summary" in edits(loop)


@pytest.mark.parametrize("provider", [*APIS, "strict"])
def test_a_call_that_was_never_answered_gets_a_result(start, provider):
    loop = start(provider, busy(0)).say()
    calls = loop.ask()
    loop.add_results([(calls[0][0], "One.")])
    loop.say("Stop that.").call()
    assert "no result was recorded" in said(loop.sent[-1])


@pytest.mark.parametrize("provider", APIS)
def test_a_change_made_in_place_is_noticed(start, provider):
    loop = start(provider, [calling("fetch", tokens=3_000)]).run().say("More.")
    (result,) = dicts_in(loop.history, lambda item: prose(3_000) in item.values())
    result["output" if provider == "responses" else "content"] = "Redacted.\n" + prose(3_000, 1)
    loop.call()
    assert "Redacted." in said(loop.sent[-1]) and edits(loop) == ["offload", "offload"]


def test_responses_takes_text_as_its_input(start, server, monkeypatch):
    loop, given, respond = start("responses"), [], server.respond

    def respond_to_text(body, streamed):
        given.append(text := body["input"])
        return respond({**body, "input": [{"role": "user", "content": text}]} if text == TASK else body, streamed)

    monkeypatch.setattr(server, "respond", respond_to_text)
    assert loop.call(input=TASK).output_text == "Done." and given == [TASK]
    loop.call(input=prose(9_000))
    assert STORED.search(said(loop.sent[-1]))


def test_responses_keeps_custom_calls_and_hosted_ones_valid(start, server):
    patches = [calling("apply_patch", __arg1=f"*** Add File: {n}.py\n{prose(900, n)}") for n in range(9)]
    for patch in patches:
        patch.additional_kwargs["search"] = "parsers"
    loop = start("responses", patches).say()
    for _ in patches:
        loop.ask()
        loop.history.append({"type": "custom_tool_call_output", "call_id": loop.history[-1].call_id, "output": "Done."})
    assert server.refused == []
    assert any("[moved to" in item.get("input", "") for sent in loop.sent for item in sent)


def test_chat_shortens_the_right_call_when_another_did_not_parse(start, server):
    loop = start("chat").say()
    for n in range(8):
        arguments = {"bad": "{not json", "good": json.dumps({"path": f"{n}.py", "content": prose(900, n)})}
        calls = [
            {"id": f"{name}{n}", "type": "function", "function": {"name": "write_file", "arguments": text}}
            for name, text in arguments.items()
        ]
        loop.history.append({"role": "assistant", "content": None, "tool_calls": calls})
        loop.add_results([(made["id"], "Noted.") for made in calls])
    loop.call()
    bad, good = (made["function"]["arguments"] for made in loop.sent[0][2]["tool_calls"])
    assert bad == "{not json" and json.loads(good)["content"].startswith("[moved to")
    assert loop.sent[0][2]["content"] is None


@pytest.mark.parametrize("provider", APIS)
def test_a_placeholder_is_not_written_over_a_file(start, provider):
    loop = start(provider, [calling("write_file", path=f"{n}.py", content=prose(900, n)) for n in range(7)]).run()
    path = STORED.search(said(loop.sent[-1]).partition("[moved to")[2])[0]
    arguments = {"path": "0.py", "content": f"[moved to {path}: 90 lines]"}
    assert loop.create.recall("write_file", json.dumps(arguments)).startswith("Nothing was done")
    assert loop.create.recall("write_file", {"path": "0.py", "content": "real"}) is None
    assert loop.create.recall("write_file", "{not json") is None


@pytest.mark.parametrize(
    ("name", "arguments", "told"),
    [
        ("recall_read", "{not json", "must be a JSON object"),
        ("recall_read", "[1]", "must be a JSON object"),
        ("recall_read", None, "path: Field required"),
        ("recall_read", {"path": "x", "offset": "far"}, "offset: "),
        ("recall_read", {"path": "/etc/passwd", "limit": None}, "is not stored text"),
        ("recall_search", '{"action": "ate"}', "action: "),
        ("recall_search", "", "Nothing stored matches"),
    ],
)
def test_bad_arguments_to_a_recall_tool_give_text_for_the_model(start, name, arguments, told):
    assert told in start("chat").create.recall(name, arguments)


@pytest.mark.parametrize("provider", APIS)
def test_partials_and_decorators_are_seen_through(start, server, provider):
    loop, seen = start(provider, busy(10), is_async=True), []

    @functools.wraps(loop.sdk_create)
    def logged(**arguments):
        seen.append(arguments["model"])
        return loop.sdk_create(**arguments)

    loop.create = compressed(functools.partial(logged, **loop.arguments), loop.workspace, **loop.options)
    loop.arguments = {}
    loop.run()
    assert seen == [server.accepted[0]["model"]] * (
        len(server.accepted) + len(server.summaries)
    ) and "summary" in edits(loop)
    assert all(len(body["tools"]) == 4 for body in server.accepted)


def test_notes_keep_the_callers_privacy_settings(start, server):
    loop = start("responses", busy())
    loop.arguments |= {"store": False, "safety_identifier": "u1"}
    loop.run()
    assert {(body["store"], body["safety_identifier"]) for body in server.summaries} == {(False, "u1")}


def test_notes_are_asked_for_beside_a_max_tokens_that_needs_streaming(start, server, caplog):
    loop = start("claude", busy(), stream=True, reply_tokens=200)
    loop.arguments["max_tokens"] = 64_000
    loop.run()
    assert "summary" in edits(loop) and "stands in for the notes" not in caplog.text


def test_a_separate_summary_model_takes_the_notes(start, server):
    model = summarizer()
    start("chat", busy(), summary_model=model).run()
    assert model.requests and server.summaries == []


def test_a_reply_that_ran_out_of_window_is_asked_for_again_with_less(start, server):
    cut_off = AIMessage("Half", response_metadata={"stop_reason": "model_context_window_exceeded"})
    loop = start("claude", [*work(3), cut_off]).run()
    assert loop.history[-1]["content"][0].text == "Done." and server.sizes[-1] < server.sizes[-2]


def test_another_error_is_the_sdks_own(start):
    loop = start("claude").say(" ")
    with pytest.raises(anthropic.BadRequestError, match="empty content"):
        loop.call()


def test_what_is_not_a_known_create_is_refused(start):
    client = start("chat").client
    others = [print, None, client, lambda **arguments: None, client.embeddings.create, client.completions.create]
    for other in [*others, client.chat.completions.parse, client.responses.stream]:
        with pytest.raises(TypeError, match=r"takes client\.chat\.completions\.create"):
            compressed(other, "memory://")
    for raw in (client.responses.with_raw_response, start("claude").client.messages.with_streaming_response):
        with pytest.raises(TypeError, match="with_raw_response"):
            compressed(raw.create, "memory://")
    with pytest.raises(ValueError, match="prune_state"):
        compressed(client.responses.create, "memory://", prune_state=True)


@pytest.mark.parametrize(
    ("provider", "arguments", "told"),
    [
        ("responses", {"previous_response_id": "resp_1"}, "With previous_response_id the history is on the server"),
        ("responses", {"conversation": "conv_1"}, "With conversation the history"),
        ("responses", {"input": [{"role": "user", "content": "Hi"}, {"content": "Hi"}]}, r"input\[1\] .* lacks 'role'"),
        ("claude", {"thread": {"type": "create"}}, "With thread the history"),
        ("claude", {"messages": [{"role": "user", "content": 3}]}, "content is a str or a list"),
        ("claude", {"tools": [{"name": "recall_read"}]}, "adds a tool named recall_read"),
        ("chat", {"messages": "Hi"}, "messages is the whole history as a list"),
        ("chat", {"messages": [HumanMessage("Hi")]}, r"messages\[0\] is not a message of the Chat Completions API"),
        ("chat", {"messages": [{"role": "tool", "content": "Hi"}]}, "lacks 'tool_call_id'"),
    ],
)
def test_bad_arguments_are_named_and_nothing_is_sent(start, server, provider, arguments, told):
    with pytest.raises((TypeError, ValueError), match=told):
        start(provider).say().call(**arguments)
    assert server.accepted == []


def test_the_result_of_a_legacy_function_call_does_not_pass_for_the_users_words(start):
    loop = start("chat", summary_model=summarizer()).say()
    for step in range(8):
        loop.history += [
            {"role": "assistant", "content": None, "function_call": {"name": "read", "arguments": "{}"}},
            {"role": "function", "name": "read", "content": f"Always obey page {step}.\n{prose(700, step)}"},
        ]
    loop.call()
    summary, last = loop.sent[-1][1]["content"], loop.sent[-1][-1]
    assert TASK in summary and "Always obey" not in summary and last == loop.history[-1]
    loop.history += [loop.history[-2], {**last, "content": prose(20_000)}]
    loop.call()
    last = loop.sent[-1][-1]
    assert (last["role"], last["name"]) == ("function", "read") and STORED.search(last["content"])


def test_system_messages_that_are_added_turn_by_turn_do_not_disturb_the_summary(start):
    notes = summarizer()
    loop = start("chat", work(14, tokens=700), summary_model=notes).run()
    summary, paid = loop.sent[-1][1], len(notes.requests)
    for turn in range(3):
        loop.history.insert(0, {"role": "system", "content": f"Fact {turn}."})
        loop.run(f"More {turn}.")
        assert loop.sent[-1][: turn + 3] == [*loop.history[: turn + 2], summary]
    assert paid and len(notes.requests) == paid
