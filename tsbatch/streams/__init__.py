"""Series whose state is kept between calls, so that a new point costs one step."""
