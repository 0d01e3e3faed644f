"""Turning networks from PyTorch, ONNX and Keras into models."""
