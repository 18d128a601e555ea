"""The server: its settings, lifecycle, authentication, and gRPC and HTTP adapters."""
