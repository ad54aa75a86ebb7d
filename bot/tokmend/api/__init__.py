"""What the commands do, as Python functions. The public ones are exported by `tokmend`."""

import sys
from importlib.util import find_spec

from tokmend.core.errors import TokmendError

if sys.platform == "win32" or not all(map(find_spec, ("fcntl", "resource"))):
    raise TokmendError(
        f"this platform ({sys.platform}) is not supported: tokmend needs the file locks and "
        "process limits of Linux. On Windows, run it in WSL or Docker."
    )
