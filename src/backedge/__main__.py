"""`python -m backedge`."""

import sys

from backedge.cli import main

if __name__ == "__main__":
    sys.exit(main())
