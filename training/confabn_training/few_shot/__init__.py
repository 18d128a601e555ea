"""Learns a new distress from few photos, by fitting both branches on a frozen backbone."""
