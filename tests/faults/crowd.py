"""Many conversations that open alike and then go their own ways."""

import multiprocessing
import re
import sys

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool

from tests.support import Provider, Rig, call, count, prose, said, whole

OWNER = re.compile(r"owner#(\d+)")


def document(number):
    return f"owner#{number}\n{prose(1_100, number)}"


@tool
def look(number: int) -> str:
    """Look something up."""
    return document(number)


def lookup(number):
    return AIMessage(prose(1_500, number), tool_calls=[call("look", "call_0", number=number)])


def reply(request):
    [number] = set(OWNER.findall(whole(request)))
    return lookup(int(number)) if request[-1].type == "human" else f"Done, owner#{number}."


def crowded(workspace):
    return Rig(model=Provider(window=4_000, otherwise=reply), workspace=workspace, tools=[look], prune_state=True)


def opening(number):
    """The same words as everyone's, but ids and metadata of its own."""
    alike = [HumanMessage("Build the parser."), AIMessage(prose(2_200))]
    own = [m.model_copy(update={"id": f"{number}-{m.type}", "additional_kwargs": {"of": number}}) for m in alike]
    return [*own, HumanMessage(f"This is owner#{number}.", id=f"{number}-question")]


def arguments(number):
    """Every other conversation has a thread id."""
    return {"messages": opening(number)}, {"configurable": {"thread_id": number} if number % 2 else {}}


def check(rig, number, messages):
    history = rig.history(messages)
    rest = [lookup(number), ToolMessage(document(number), tool_call_id="call_0"), AIMessage(f"Done, owner#{number}.")]
    assert len(messages) < len(history), "nothing was archived"
    assert history[:3] == opening(number) and said(history[3:]) == said(rest)


def check_requests(rig):
    assert not rig.model.refused
    for request in rig.model.requests:
        owners = {str(m.additional_kwargs["of"]) for m in request if "of" in m.additional_kwargs}
        assert len(owners | set(OWNER.findall(whole(request)))) == 1


def converse(workspace, numbers, start):
    rig = crowded(workspace)
    start.wait(120)
    for number in numbers:
        check(rig, number, rig.agent.invoke(*arguments(number))["messages"])
    check_requests(rig)


if __name__ == "__main__":
    count("loads the encoding")
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    barrier = context.Barrier(4)
    # All four run the first two conversations, and so write the very same files at once.
    shares = [[0, 1, *range(first, first + 8)] for first in (10, 20, 30, 40)]
    workers = [context.Process(target=converse, args=(sys.argv[1], share, barrier)) for share in shares]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    sys.exit(any(worker.exitcode for worker in workers))
