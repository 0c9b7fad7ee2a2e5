"""`python -m codegen`: the generator, run from a checkout."""

import sys

from .command import main

sys.exit(main(sys.argv[1:], prog="python -m codegen"))
