"""From files and frames to batches of Arrow columns."""
