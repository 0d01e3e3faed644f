"""From Arrow columns to ids, times and numbers."""
