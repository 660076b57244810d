"""Turning the steps of a prediction into the nodes of an ONNX graph."""
