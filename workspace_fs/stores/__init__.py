"""Places where a workspace keeps its bytes."""
