"""Model bundles, ONNX sessions, the index, ranking, confidence and Needle decoding."""
