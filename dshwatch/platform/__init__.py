"""Every call that differs by operating system.

`base.System` is the interface, and `linux`, `darwin` and `windows` implement it. The rest of dshwatch uses
the modules beside them, such as `files` and `locks`, which add what is the same everywhere.
"""

import sys

from dshwatch.platform.base import System

if sys.platform == "win32":
    from dshwatch.platform.windows import Windows as _Native
elif sys.platform == "darwin":
    from dshwatch.platform.darwin import Darwin as _Native
elif sys.platform == "linux":
    from dshwatch.platform.linux import Linux as _Native
else:
    from dshwatch.platform.posix import Posix as _Native

current: System = _Native()
