"""A photo's way from admission to its assessment. Nothing here knows of gRPC or HTTP."""
