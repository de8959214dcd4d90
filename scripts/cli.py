"""The `drivegen` command. It imports nothing heavy until it knows the subcommand."""

import sys
from importlib import import_module

COMMANDS = {
    "demo": "Co-evaluate the shipped generator and planner on the built-in town.",
    "prepare": "Read logs and maps into a dataset.",
    "show": "Write a page of a dataset's scenes, with a result's plans if given.",
    "train": "Train a model on a dataset.",
    "generate": "Write a dataset of the same scenes with generated video.",
    "probe": "Measure whether generated town video obeys its conditions.",
    "coeval": "Run a planner on real and generated video, and report how alike it drives.",
    "repair": "Fine-tune a clear-day planner on generated rain and night, and score it on real ones.",
    "score": "Score a file of plans, or a NAVSIM submission.",
    "evaluate": "Run a planner on a dataset and score it.",
    "label": "Score a vocabulary of plans on every scene, for planners that learn from the score.",
    "filter": "Keep the scenes that are hard for constant velocity and that the human drove well.",
    "align": "Measure how well PDMS predicts closed-loop driving, across many planners.",
    "compare": "Compare results, ours or the devkit's.",
}
USAGE = """usage: drivegen COMMAND [key=value ...]

Test end-to-end driving planners and video generators against each other.

{commands}

`drivegen COMMAND --help` lists a command's settings. -m sweeps over values: model=human,pdm_closed."""


def main() -> None:
    command, *arguments = sys.argv[1:] or ["--help"]
    if command in ("-h", "--help"):
        print(USAGE.format(commands="\n".join(f"  {name:<10}{summary}" for name, summary in COMMANDS.items())))
        return
    if command == "--version":
        print("drivegen", import_module("importlib.metadata").version("drivegen"))
        return
    if command not in COMMANDS:
        sys.exit(f"drivegen: there is no command {command!r}. Give one of {', '.join(COMMANDS)}.")
    if {"-h", "--help"} & set(arguments):
        print(import_module("drivegen.scripts.help").command_help(command, COMMANDS[command], arguments))
        return

    from drivegen.scripts.application import run_application
    from drivegen.scripts.failures import one_line

    try:
        run_application(command, arguments)
    except KeyboardInterrupt:
        print(f"drivegen {command}: interrupted.", file=sys.stderr)
        sys.exit(130)
    except Exception as error:
        if (message := one_line(error, command)) is None:
            raise
        sys.exit(message)


if __name__ == "__main__":
    main()
