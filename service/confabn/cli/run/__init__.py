"""The parts of one `confabn grade` run: its inputs, its loop and its outputs."""
