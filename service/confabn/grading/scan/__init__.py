"""Multi-view inference, which detects and locates small defects in large photos."""
