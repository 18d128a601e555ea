"""Generated from protos/confabn/v1/grading.proto by `make stubs`."""
