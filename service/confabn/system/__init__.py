"""Operating system access: CPUs, memory, files, signals and the terminal."""
