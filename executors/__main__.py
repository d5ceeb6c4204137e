"""`python -m executors` is the `runjobs` command."""

from executors.cli import main

raise SystemExit(main())
