"""`python -m callgate` runs the `callgate` command."""

import sys

from callgate.cli import main

sys.exit(main())
