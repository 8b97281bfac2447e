"""``python -m smallsight``."""

from smallsight.cli.main import console

console()
