"""Runs an agent in child processes that are killed at one write after another. Prints what each resumed run did."""

import itertools
import json
import os
import signal
import sqlite3
import sys
import traceback
from pathlib import Path

from langchain_core.messages import AIMessage
from langgraph.checkpoint.sqlite import SqliteSaver

from tests.faults.promises import within_reach
from tests.faults.stores import files
from tests.support import Provider, Rig, call, count, prose, said, whole

CONFIG = {"configurable": {"thread_id": "t"}}
# One result to offload, one argument to move, and enough said aloud to need a summary.
STEPS = [
    (10, call("write_file", "call_0", path="src/a.py", content=prose(2_000))),
    (10, call("fetch", "call_1", tokens=3_000)),
    (1_400, call("fetch", "call_2", tokens=20)),
    (1_500, call("fetch", "call_3", tokens=21)),
]


def reply(request):
    done = int(request[-1].tool_call_id.removeprefix("call_")) + 1 if request[-1].type == "tool" else 0
    return AIMessage(prose(STEPS[done][0], done), tool_calls=[STEPS[done][1]]) if done < len(STEPS) else "Done."


def die_at(fatal):
    """Kill this process at its `fatal`th write or rename. A write is left half done."""
    counter, write, replace = itertools.count(), os.write, os.replace

    def half_write(descriptor, data):
        if next(counter) == fatal:
            write(descriptor, data[: len(data) // 2])
            os.kill(os.getpid(), signal.SIGKILL)
        return write(descriptor, data)

    def no_replace(*paths):
        if next(counter) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        replace(*paths)

    os.write, os.replace = half_write, no_replace


def finish(rig):
    """Start the run, or take it up from its checkpoint, in the current folder."""
    rig.agent.checkpointer = SqliteSaver(sqlite3.connect("checkpoints.db", check_same_thread=False))
    given = None if rig.agent.get_state(CONFIG).next else {"messages": ["Build the parser."]}
    return rig.agent.invoke(given, CONFIG, durability="sync")["messages"]


def report(rig):
    area = rig.workspace.for_thread("t")
    cut_before = files(area, "cuts")
    history = rig.history(finish(rig))
    for request in rig.model.requests:
        within_reach(area, whole(request))
    for path in files(area):
        area.read(path)
    log = "".join(map(area.read, files(area, "events")))
    outcome = {"cuts_found": len(cut_before), "summaries": len(rig.summary_model.requests), "log": log}
    print(json.dumps({"history": said(history), "refused": rig.model.refused, **outcome}), flush=True)


def in_child(*actions):
    """Forking gives a process that has run nothing, without the seconds that imports take."""
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    try:
        for action in actions:
            action()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def main(folder):
    count("loads the encoding")
    scene = folder / "scene"
    rig = Rig(model=Provider(window=4_000, otherwise=reply), workspace=scene / "workspace", prune_state=True)
    for fatal in itertools.count():
        scene.mkdir()
        os.chdir(scene)
        status = in_child(lambda fatal=fatal: die_at(fatal), lambda: finish(rig))
        if status == 0:
            return
        assert status == -signal.SIGKILL
        assert in_child(lambda: report(rig)) == 0
        scene.rename(folder / f"killed_at_{fatal}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
