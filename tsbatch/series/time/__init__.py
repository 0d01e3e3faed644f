"""Times, frequencies and calendars."""
