"""Preparation, caching and loading of the ONNX models."""
