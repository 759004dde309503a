"""Python exits while a thread is inside the embedding model, where a native runtime would abort the process."""

import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = """
import sys, threading, time
from context_compression.engine import recall_deadline
from tests.search.support import Topics, put
from tests.support import Rig, prose
from workspace_fs import open_workspace

class Slow(Topics):
    def embed_documents(self, texts):
        entered.set()
        threading.main_thread().join()
        time.sleep(0.2)
        print("left the model", flush=True)
        return super().embed_documents(texts)

entered = threading.Event()
recall_deadline.INDEX_WAIT_SECONDS = 0.5
recall_deadline.monotonic = lambda: 0.0
rig = Rig(workspace=open_workspace("memory://", embeddings=Slow("fish")))
put(rig.workspace.for_thread("t"), prose(int(sys.argv[1])))
rig.ask("recall_search", "t", query="build")
entered.wait(30)
"""


@pytest.mark.parametrize("tokens", [100, 25_000], ids=["a late recall", "a backlog"])
def test_the_batch_in_hand_is_finished_and_no_other_begun(tokens):
    command = [sys.executable, "-c", PROGRAM, str(tokens)]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=True)
    assert done.stdout == "left the model\n"
