"""What one engine under every front end gives: windows by conversation, lasting cut keys, and shared options."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call, wrap_tool_call
from langchain_core.messages import HumanMessage, convert_to_openai_messages, messages_from_dict
from langchain_core.messages.utils import count_tokens_approximately

from context_compression import CompressionConfig, StructuredSummaryMiddleware, compression_middleware
from tests.frozen.samples import plain
from tests.frozen.test_frozen import threads  # noqa: F401
from tests.memory.chats import Chat
from tests.support import Provider, Rig, calling, count, prose, summarizer, work


@pytest.mark.parametrize("thread_ids", [("large", "small"), ("one", "one"), (None, None)])
def test_each_conversation_has_the_offload_threshold_of_its_own_model(thread_ids):
    small = Provider([calling("fetch", tokens=5_000, seed=1)], window=8_000)
    others = []

    @wrap_model_call
    def route(request, handler):
        return handler(request.override(model=small) if request.messages[0].content == "Small." else request)

    @wrap_tool_call
    def run_the_other_meanwhile(request, handler):
        if request.tool_call["args"]["seed"] == 0:
            others.extend(rig.run("Small.", thread_ids[1], how="invoke"))
        return handler(request)

    rig = Rig([calling("fetch", tokens=5_000, seed=0)], window=200_000, outer=[route, run_the_other_meanwhile])
    assert rig.run("Large.", thread_ids[0])[2].content == prose(5_000, 0)
    assert others[2].content.startswith("[offloaded to")


def test_a_cut_that_the_first_release_stored_is_found_without_metadata(threads, tmp_path):  # noqa: F811
    state, before = messages_from_dict(threads["kept"]["state"]), threads["kept"]["last_request"]
    rig = Rig(window=4_000, workspace=tmp_path, record="all")
    rig.run([message.model_copy(update={"response_metadata": {}}) for message in state[:-1]], "kept")
    assert plain(rig.last) == before and rig.events == []


@pytest.mark.parametrize(("summarizes", "folder"), [(False, "00c8bf06cd5cc49b4836"), (True, "9e313236637c9a2388d1")])
def test_a_chats_cuts_are_filed_where_the_first_release_filed_them(summarizes, folder):
    chat = Chat(turns=2, retrieve_tokens=100, summary_model=summarizer() if summarizes else None)
    chat.talk(range(5), thread="c")
    assert {event["cut"].split("/")[-2] for event in chat.events} == {folder}


def test_a_callable_option_does_not_orphan_cuts_in_the_next_process():
    rig = Rig(work(30), window=8_000, token_counter=lambda text: count(text))
    state = rig.run(thread="t")
    paid = len(rig.summary_model.requests)
    rig.options["token_counter"] = lambda text: count(text)
    rig.restart()
    rig.run(convert_to_openai_messages(state[:-1]), "t")
    assert len(rig.summary_model.requests) == paid > 0


def test_a_token_counter_decides_when_to_compress():
    model = Provider(work(30), window=16_000, scale=2, reports_usage=False)
    rig = Rig(model=model, token_counter=lambda text: 2 * count(text))
    rig.run()
    assert model.refused == [] and "summary" in rig.fired


@pytest.mark.parametrize("counter", [count_tokens_approximately, lambda text: "many", lambda a, b: 1, 3])
def test_a_counter_that_does_not_count_text_is_refused(counter):
    with pytest.raises(ValueError, match="token_counter"):
        compression_middleware("memory://", token_counter=counter)


def test_options_go_on_top_of_a_config():
    config = CompressionConfig(offload_tokens=500, preview_lines=2)
    rig = Rig([calling("fetch", tokens=1_000)], config=config, preview_lines=4)
    shown = rig.run()[2].content
    assert all(line in shown for line in prose(1_000).splitlines()[:4]) and prose(1_000).splitlines()[4] not in shown
    with pytest.raises(ValueError, match="config is a CompressionConfig"):
        StructuredSummaryMiddleware("memory://", config={"trigger": 0.5})


def test_an_agent_that_runs_inside_a_model_call_is_compressed_too():
    inner = Rig(work(20), window=8_000)

    @wrap_model_call
    def consult(request, handler):
        inner.run(how="invoke")
        return handler(request)

    create_agent(Provider(), middleware=[*compression_middleware("memory://"), consult]).invoke(
        {"messages": [HumanMessage("Hi.")]}
    )
    assert inner.model.refused == [] and inner.summary_model.requests
