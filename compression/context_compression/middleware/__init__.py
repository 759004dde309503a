"""The three layers, and all LangGraph plumbing."""
