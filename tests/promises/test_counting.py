import argparse
import base64
import inspect
import json
import os
import random
import socket
import subprocess
import sys
import uuid

import pytest

from context_compression.core.tokens import ESTIMATE
from context_compression.engine.encoding import RememberedCounts, load_counter
from tests.support import Rig, count, work

_random = random.Random(0)
SAMPLES = {
    "english": inspect.getdoc(argparse) + inspect.getdoc(json),
    "python": inspect.getsource(argparse),
    "numbers": json.dumps([[_random.getrandbits(30), _random.random()] for _ in range(500)]),
    "ids": json.dumps([{"id": str(uuid.UUID(int=_random.getrandbits(128)))} for _ in range(300)], indent=2),
    "base64": base64.b64encode(_random.randbytes(9_000)).decode(),
    "chinese": "今天的会议讨论了登录超时的问题，我们决定先修复缓存，再检查数据库连接。" * 50,
    "russian": "Сегодня мы обсуждали время ожидания при входе и решили сначала исправить кэш. " * 50,
    "emoji": "".join(chr(_random.randrange(0x1F300, 0x1F5FF)) for _ in range(500)),
}


@pytest.mark.parametrize("kind", SAMPLES)
def test_the_estimate_errs_high_but_not_wildly(kind):
    if not load_counter().exact:
        pytest.skip("tiktoken's encoding is not cached; scripts/dev.py test fetches it")
    assert 1 <= ESTIMATE(SAMPLES[kind]) / load_counter()(SAMPLES[kind]) < 2.2


def test_a_huge_text_is_counted_from_samples_to_within_a_few_percent():
    counter, part = load_counter(), SAMPLES["python"] + SAMPLES["numbers"]
    assert counter(part * 30) == pytest.approx(30 * counter(part), rel=0.08)


def test_counting_line_by_line_gives_the_count_of_the_whole():
    pieces = [*"\n\n\n\n\r\t /.'s1A\x85\xa0\u2028\u0301中", "\ud83d", "a line that is long enough to stand by itself"]
    draw = random.Random(0)
    texts = ["".join(draw.choices(pieces, k=60)) for _ in range(2_000)]
    counter = RememberedCounts(None).counter()
    assert [text for text in [*SAMPLES.values(), *texts] if counter(text) != load_counter()(text)] == []


def test_a_counter_of_ones_own_is_asked_for_the_system_prompt_once():
    asked = []
    rig = Rig(work(4), system_prompt="Be exact.", token_counter=lambda text: asked.append(text) or count(text))
    rig.run()
    assert len(rig.model.requests) == 5 and asked.count("Be exact.") == 1


def test_a_silent_network_never_holds_up_a_model_call(tmp_path):
    program = (
        "from tests.support import *\n"
        "rig = Rig(work(20), window=8_000)\n"
        "rig.run()\n"
        "assert rig.fired and not rig.model.refused and not load_counter().exact"
    )
    with socket.create_server(("127.0.0.1", 0)) as silent_proxy:
        proxy = f"http://127.0.0.1:{silent_proxy.getsockname()[1]}"
        env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        env |= {"TIKTOKEN_CACHE_DIR": str(tmp_path), "CONTEXT_COMPRESSION_OFFLINE": "0", "https_proxy": proxy}
        subprocess.run([sys.executable, "-c", program], env=env, check=True, timeout=120)
        silent_proxy.settimeout(0)
        with silent_proxy.accept()[0] as waiting:
            assert waiting.recv(7) == b"CONNECT", "the fetch was under way all along"
