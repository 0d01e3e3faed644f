"""The /page routes. They serve the page in `static/` alone, and change with it."""
