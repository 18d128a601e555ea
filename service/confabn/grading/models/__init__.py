"""The models being served: loading them, following their directory, and resolving their names."""
