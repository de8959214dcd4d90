"""The command for fixtures that outlive a test, and so cannot use the `drivegen` fixture."""

from unittest.mock import patch

from drivegen.scripts.cli import main


def run_command(*arguments):
    with patch("sys.argv", ["drivegen", *map(str, arguments)]):
        main()
