"""`python -m markpaint`."""

import sys

from markpaint.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
