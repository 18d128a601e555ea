"""The transport-independent part of the Open Inference Protocol."""
