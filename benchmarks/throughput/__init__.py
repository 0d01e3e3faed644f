"""`Engine.run` against PyTorch, ONNX Runtime and OpenVINO. Start reading at `__main__`."""
