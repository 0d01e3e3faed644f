"""The public functions on data frames, and `Streams`."""
