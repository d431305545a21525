"""`python -m rulefeed`: the same as the `rulefeed` command."""

import sys

from rulefeed.cli import main

sys.exit(main())
