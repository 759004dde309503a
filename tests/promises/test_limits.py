import json

import pytest
from langchain_core.messages import AIMessage

from tests.support import Rig, call, calling, returning, work


def test_a_result_past_the_limit_is_refused_by_name_and_the_run_goes_on():
    rig = Rig([calling("probe")], tools=[returning("x" * 2_001)], max_result_chars=2_000)
    result = rig.run()[-2]
    assert result.status == "error"
    assert "2,001 characters" in result.content and "max_result_chars" in result.content


def test_a_result_nested_too_deep_to_parse_is_offloaded_as_text():
    nested = "[" * 200_000 + "]" * 200_000
    rig = Rig([calling("probe")], tools=[returning(nested)])
    assert rig.history(rig.run())[2].content == nested
    assert rig.fired == ["offload"]


@pytest.mark.parametrize("depth", [90, 200])
def test_deeply_nested_arguments_are_archived_exactly(depth):
    tree = json.loads('{"a":' * depth + "1" + "}" * depth)
    script = [AIMessage("", tool_calls=[call("probe", tree=tree)]), *work(20)]
    rig = Rig(script, window=6_000, tools=[returning("ok")], prune_state=True, record="all")
    assert rig.history(rig.run())[1].tool_calls[0]["args"] == {"tree": tree}
    assert "summary" in rig.fired
