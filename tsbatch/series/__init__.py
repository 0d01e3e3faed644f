"""Series as arrays: their values, steps, times and seasons."""
