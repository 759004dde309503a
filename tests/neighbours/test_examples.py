import runpy
import sys
from pathlib import Path

import pytest

from context_compression.engine.clock import using_clock
from tests.clocks import SetClock
from tests.support import NOTES, Provider, asks_for_notes, calling, whole

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("example", ["deep_agent.py", "state_graph.py"])
def test_the_example_reads_more_than_its_window_holds(example, tmp_path, monkeypatch, capsys):
    modules = ["argparse", "json.decoder", "json.encoder", "textwrap", "shlex", "fnmatch", "glob", "heapq", "queue"]
    steps = iter([*(calling("read_source", module=module) for module in [*modules, "no.such"]), "Done."])
    model = Provider(otherwise=lambda request: NOTES if asks_for_notes(request) else next(steps), window=24_000)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [example, "provider:name"])
    monkeypatch.setattr("langchain.chat_models.init_chat_model", lambda name: model)
    with using_clock(SetClock()):  # background notes end at once, so every run is the same
        runpy.run_path(str(EXAMPLES / example), run_name="__main__")
    printed = capsys.readouterr().out
    assert "offload: " in printed and "summary: " in printed and printed.endswith("Done.\n")
    assert "Read the lexer" in whole(model.requests[-1])
    assert model.refused == [] and "no.such" in model.requests[-1][-1].content
