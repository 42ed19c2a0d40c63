"""`python -m geokern` runs the command line."""

import sys

from geokern.cli import main

if __name__ == "__main__":
    sys.exit(main())
