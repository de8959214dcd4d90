"""Ways to run a command where the `drivegen` fixture will not do."""

import multiprocessing
import os
import sys
from pathlib import Path
from unittest.mock import patch

from drivegen.scripts.cli import COMMANDS, main

# A fork of this process could hang on its threads, and a new one would import everything again.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload([f"drivegen.scripts.{command}" for command in ("application", *COMMANDS)])


def run_command(*arguments):
    with patch("sys.argv", ["drivegen", *map(str, arguments)]):
        main()


def run_in_child(folder, arguments, before):
    """`before()` runs first, and returns a function whose value stands for success. None is a child that was killed."""
    folder.mkdir(exist_ok=True)
    answer = processes.SimpleQueue()
    child = processes.Process(target=_in_child, args=(folder, arguments, before, answer))
    child.start()
    child.join(300)
    child.kill()
    assert child.exitcode is not None, "it hangs"
    return None if answer.empty() else answer.get()


def _in_child(folder, arguments, before, answer):
    os.chdir(folder)
    sys.stdout = sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
    success = before()
    try:
        run_command(*arguments)
        answer.put(success())
    except BaseException as error:
        answer.put(error.code if isinstance(error, SystemExit) else f"crash: {error!r}")
