"""The backends that run on a torch device, and what they share."""
