"""Serve the flows in workflows/ until stopped: `python worker.py`."""

from onlyif import run_worker

if __name__ == "__main__":
    run_worker()
