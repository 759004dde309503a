import subprocess
import sys
from pathlib import Path


def test_nothing_blocks_the_event_loop_in_a_new_process_with_a_disk_workspace(tmp_path):
    command = [sys.executable, "-m", "tests.neighbours.under_blockbuster", str(tmp_path / "workspace")]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    # A blocking call that the stack caught and survived would show as a warning.
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines() == ["['offload', 'summary', 'truncate'] True"] * 3
