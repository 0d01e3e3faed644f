"""Series as arrays: their calendars, seasons, features and alarms."""
