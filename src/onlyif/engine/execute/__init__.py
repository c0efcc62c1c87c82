"""The third stage: running the requests' flows to their steps. gate.py is the only door to an effect."""
