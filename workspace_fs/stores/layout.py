"""The number that says how a store's keys are laid out."""

from workspace_fs.errors import CorruptFileError, WorkspaceError
from workspace_fs.paths import CACHE_NAME

LAYOUT_VERSION = 1
LAYOUT_FILE = "workspace-layout"
LAYOUT_KEY = f"{CACHE_NAME}/{LAYOUT_FILE}"
LAYOUT_CONTENT = b"%d\n" % LAYOUT_VERSION


def check_layout(content: bytes) -> None:
    try:
        version = int(content)
    except ValueError:
        raise CorruptFileError(f"{LAYOUT_KEY} does not hold a version number") from None
    if version > LAYOUT_VERSION:
        raise WorkspaceError(
            f"{LAYOUT_KEY} says layout version {version}, and this release reads up to {LAYOUT_VERSION}; "
            "upgrade context-compression"
        )
