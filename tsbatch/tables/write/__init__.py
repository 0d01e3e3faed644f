"""From result tables to files."""
