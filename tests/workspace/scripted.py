"""Call tools the way a model does: through a real agent."""

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult


class CallsOnce(BaseChatModel):
    calls: list

    @property
    def _llm_type(self):
        return "calls-once"

    def bind_tools(self, tools, **kwargs):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        calls = [{"name": name, "args": args, "id": f"c{n}"} for n, (name, args) in enumerate(self.calls)]
        reply = AIMessage("done") if isinstance(messages[-1], ToolMessage) else AIMessage("", tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=reply)])


def agent_for(tools, calls):
    return create_agent(CallsOnce(calls=calls), tools)


def results(state):
    return [message for message in state["messages"] if isinstance(message, ToolMessage)]


def call_all(tools, calls, thread=None):
    config = {} if thread is None else {"configurable": {"thread_id": thread}}
    return results(agent_for(tools, calls).invoke({"messages": "go"}, config))


def succeeds(tools, name, thread=None, **args):
    [result] = call_all(tools, [(name, args)], thread)
    assert result.status == "success", result.content
    return result.content


def fails(tools, name, thread=None, **args):
    [result] = call_all(tools, [(name, args)], thread)
    assert result.status == "error", result.content
    return result.content
