"""Start and inspect conversations and jobs: `python starter.py --help`."""

from onlyif.cli import main

if __name__ == "__main__":
    main()
