"""Storage that fails on demand."""

import errno
import os

from workspace_fs import Workspace
from workspace_fs.stores.memory import MemoryStore


class FailingStore(MemoryStore):
    """Has no space for any key that holds `full_for`."""

    full_for = None

    def write_many(self, files):
        self._need_space(*files)
        super().write_many(files)

    def append(self, key, data):
        self._need_space(key)
        super().append(key, data)

    def _need_space(self, *keys):
        if self.full_for is not None and any(self.full_for in key for key in keys):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def failing_workspace():
    store = FailingStore()
    return store, Workspace(store)


def files(area, folder=""):
    return [file.path for file in area.list(f"/workspace/.cache/{folder}")]
