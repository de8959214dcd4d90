"""Words a failure as the one line that a user sees."""

import errno
import re

from hydra.errors import CompactHydraException, InstantiationException, MissingConfigException, OverrideParseException
from omegaconf.errors import OmegaConfBaseException

from drivegen.datamodules.errors import InputError

NO_SPACE = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


def one_line(error: BaseException, command: str, out: object = "out=") -> str | None:
    """What to tell the user, or None for a bug, which keeps its traceback."""
    if isinstance(error, InstantiationException) and isinstance(error.__cause__, InputError):
        error = error.__cause__
    lines = [line.strip() for line in str(error).strip().splitlines()] or [type(error).__name__]
    match error:
        case _ if _is_for_lack_of_space(error):
            message = f"{out}: there is no room to write more. Make some, and run the same command again."
        case InputError():
            message = " ".join(lines)
        case MissingConfigException(options=[_, *_] as options):
            message = f"{lines[0]}. Give one of {', '.join(options)}."
        case OverrideParseException(override=word):
            message = (
                f"""cannot read {word!r}. Write key=value, and "key='value'" if the value has unusual characters."""
            )
        case CompactHydraException() if lines[0].startswith("Ambiguous value"):
            message = f"{lines[0]}. Add -m to sweep over its values, or write a list as [a,b]."
        case InstantiationException():
            message = " ".join(lines[:2])
        case CompactHydraException() | OmegaConfBaseException():
            message = f"{lines[0].rstrip('.')}. `drivegen {command} --help` lists the settings."
        case BrokenPipeError():
            message = "its output was closed before its end. Run it without the pipe, or send the output to a file."
        case OSError(strerror=str(cause)):
            message = f"{error.filename or 'writing'}: {cause}. Check the path, its permissions and the free space."
        case _:
            return None
    return f"drivegen {command}: {message}"


def _is_for_lack_of_space(error: BaseException | None) -> bool:
    """Libraries raise errors of their own from it, and NumPy's has no number."""
    if isinstance(error, OSError) and (error.errno in NO_SPACE or re.search(r"requested and \d+ written", str(error))):
        return True
    return error is not None and _is_for_lack_of_space(error.__context__)
