"""Where the transports and the engines run: in one process, or in supervised child processes."""
