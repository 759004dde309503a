"""The errors that this package raises. Storage faults are `workspace_fs.WorkspaceError`."""


class CompressionError(Exception):
    """Base of the errors below."""


class ContextFitError(CompressionError):
    """No compression can make the request fit. The message gives the numbers and the fix."""


class ArchiveError(CompressionError):
    """Stored history is missing, corrupt, or in a newer format. The message names the file."""
