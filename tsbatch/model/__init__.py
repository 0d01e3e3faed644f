"""What a model is, its file, and where models come from."""
