"""Replays recorded sessions through a real agent, and measures what its model is sent."""
