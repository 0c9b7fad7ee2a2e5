"""`python -m tfops`: the same as the `tfops` command."""

import sys

from tfops.cli import main

sys.exit(main())
