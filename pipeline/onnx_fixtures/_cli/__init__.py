"""The onnx-fixtures command."""
