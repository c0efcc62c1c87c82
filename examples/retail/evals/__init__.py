"""What `onlyif eval` plays, and its stand-in for the shop."""
