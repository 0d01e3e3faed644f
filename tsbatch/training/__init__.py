"""Generated series and the training loop."""
