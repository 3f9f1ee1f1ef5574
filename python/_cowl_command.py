"""The wheel's `cowl` command. It is outside the package, so that it starts without loading it."""

from __future__ import annotations

import os
import signal
import sys


def main() -> None:
    # Python ignores it, and the binary would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    binary = os.path.join(os.path.dirname(__file__), "cowl", "bin", "cowl")
    os.execv(binary, [binary, *sys.argv[1:]])
