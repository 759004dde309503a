"""Subagents, and an agent as a node of a larger graph."""

from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from context_compression import compression_middleware, load_history
from tests.neighbours.support import ALL_LAYERS, WINDOW, assert_complete, drive, long_job
from tests.support import Provider, Rig, cache_breaks, call, fetch, summarizer, whole, write_file, writing

TURNS = range(2)


def test_a_parent_and_parallel_subagents_share_a_thread_and_a_stack_and_all_summarise(how, prune_state, tmp_path):
    stack = compression_middleware(tmp_path, summary_model=summarizer(), prune_state=prune_state)
    scripts = {"north": long_job(1), "south": long_job(2)}
    models = {name: Provider(script, window=WINDOW) for name, script in scripts.items()}
    results = {}

    @tool
    def delegate(part: str):
        """Hand a part to a subagent."""
        agent = create_agent(models[part], [fetch, write_file], middleware=stack)
        results[part] = agent.invoke({"messages": [f"Survey the {part}."]})["messages"]
        return "Surveyed."

    both = AIMessage("", tool_calls=[call("delegate", part=name) for name in scripts])
    script = [*long_job(), both, *long_job(3)]
    parent = Provider(script, window=WINDOW)
    agent = create_agent(parent, [fetch, write_file, delegate], middleware=stack, checkpointer=InMemorySaver())
    outcome = drive(agent, "Map the island.", how)

    assert_complete(load_history(tmp_path, outcome.messages), script)
    assert "session_history" in whole(parent.requests[-1]) and "Survey the" not in whole(parent.requests[-1])
    for name, model in models.items():
        assert "session_history" in whole(model.requests[-1]) and model.refused == []
        for request in map(whole, model.requests):
            assert request.count("Survey the") == request.count(f"Survey the {name}.") == 1
            assert "Map the island." not in request
        assert_complete(load_history(tmp_path, results[name]), scripts[name])
        assert ("session_history" in results[name][0].content) == prune_state


def test_an_agent_as_a_subgraph_behaves_as_it_does_alone(how, prune_state):
    scripts = [[*writing(8), *long_job(turn)] for turn in TURNS]
    # Hashes of random ids differ by a few tokens from run to run. Within 100 of this window, no cut depends on them.
    window = 7_850
    alone = Rig(window=window, prune_state=prune_state, checkpointer=InMemorySaver())
    nested = Rig(window=window, prune_state=prune_state)
    graph = StateGraph(MessagesState).add_node("agent", nested.agent).add_edge(START, "agent")
    for rig, runnable in ((alone, alone.agent), (nested, graph.compile(checkpointer=InMemorySaver()))):
        for turn, script in enumerate(scripts):
            rig.model.script[:] = script
            outcome = drive(runnable, f"Do part {turn}.", how)
            assert set(outcome.fired) == ALL_LAYERS
            assert "session_history" not in whole(outcome.streamed)
        history = rig.history(outcome.messages)
        assert_complete(history, [reply for script in scripts for reply in script])
        assert [m.content for m in history if m.type == "human"] == [f"Do part {turn}." for turn in TURNS]
    assert len(nested.summary_model.requests) == len(alone.summary_model.requests)
    assert cache_breaks(nested.model.requests) == cache_breaks(alone.model.requests)
    assert all(f"Do part {turn}." in whole(nested.last) for turn in TURNS)


def test_agents_side_by_side_in_a_graph_lose_nothing_of_each_other(how, prune_state, tmp_path, caplog):
    scripts = {"north": long_job(1), "south": long_job(2)}
    graph = StateGraph(MessagesState)
    for name, script in scripts.items():
        rig = Rig(script, window=WINDOW, workspace=tmp_path, prune_state=prune_state)
        graph.add_node(name, rig.agent).add_edge(START, name)
    outcome = drive(graph.compile(), "Map the island.", how)
    assert outcome.fired.count("summary") >= 2 and outcome.messages[0].content == "Map the island."
    assert_complete(load_history(tmp_path, outcome.messages), scripts["north"] + scripts["south"])
    assert ("State is not pruned" in caplog.text) == prune_state
