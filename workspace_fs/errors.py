"""What storage raises."""


class WorkspaceError(Exception):
    """A storage fault. The message names the workspace, the path and the cause."""


class MissingFileError(WorkspaceError):
    """No file is stored at the path."""


class BadPathError(WorkspaceError):
    """The path is malformed, or leads somewhere it may not."""


class CorruptFileError(WorkspaceError):
    """The file is not UTF-8 text, or no longer matches the hash in its name."""
