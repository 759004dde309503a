import os

import pytest

# Tests never fetch tiktoken's encoding; `scripts/dev.py test` puts it in the cache beforehand.
os.environ["CONTEXT_COMPRESSION_OFFLINE"] = "1"
pytest.register_assert_rewrite("tests.support")
