"""The tree on disk: cases, recipes, locks and publishing. Nothing here imports numpy or onnx."""
