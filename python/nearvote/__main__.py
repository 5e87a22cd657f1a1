"""``python -m nearvote`` is the ``nearvote`` command."""

import sys

from nearvote.cli import main

sys.exit(main())
