"""`drivegen COMMAND --help`: the command's config files as they are written, since their comments are the reference."""

import re
from importlib.resources import files
from textwrap import indent

CONF = files("drivegen.conf")
HYDRA_BLOCKS = re.compile(r"^(defaults|hydra):\n( .*\n)*|^(_target_|# @package).*\n", re.MULTILINE)


def command_help(command: str, summary: str, arguments: list[str]) -> str:
    text = (CONF / f"{command}.yaml").read_text()
    parts = [f"usage: drivegen {command} [key=value ...]\n\n{summary} Settings with ??? must be given.\n"]
    parts += [_dotted(_settings(text)), _settings((CONF / "command.yaml").read_text())]
    chosen = dict(word.split("=", 1) for word in arguments if "=" in word)
    for group, default in re.findall(r"^  - (?:optional )?(\w+): (\S+)", text, re.MULTILINE):
        options = {path.name.removesuffix(".yaml"): path for path in (CONF / group).iterdir() if path.is_file()}
        parts.append(f"\n{group}={'|'.join(sorted(options))}")
        if (option := chosen.get(group, default)) in options and (settings := _settings(options[option].read_text())):
            parts.append(f"With {group}={option}:\n" + _dotted(f"{group}:\n{indent(settings, '  ')}"))
    return "\n".join(parts)


def _settings(text: str) -> str:
    return HYDRA_BLOCKS.sub("", text).strip()


def _dotted(settings: str) -> str:
    """Nested keys as they are typed: `clip.width`."""
    lines: list[str] = []
    parents: list[str] = []
    for line in settings.splitlines():
        if match := re.fullmatch(r"( *)(\w+):( *(?:#.*)?|.*)", line):
            spaces, key, rest = match.groups()
            parents[len(spaces) // 2 :] = [key]
            if not rest.strip():
                continue
            line = f"{'.'.join(parents)}:{rest}"
        lines.append(line.strip())
    return "\n".join(lines)
