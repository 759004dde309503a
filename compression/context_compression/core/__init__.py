"""Pure functions over messages: count, group rounds, plan, preview, digest. No I/O."""
