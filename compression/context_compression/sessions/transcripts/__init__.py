"""Reads recorded sessions, recognising each format by its content."""

from context_compression.sessions.transcripts.reader import read_transcripts
from context_compression.sessions.transcripts.transcript import Transcript, TranscriptError

__all__ = ["Transcript", "TranscriptError", "read_transcripts"]
