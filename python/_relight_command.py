"""Starts the `relight` command of a wheel. It lies outside the package, which is slower to import."""

import os
import signal
import sys


def main() -> None:
    # Python ignores this signal, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(os.path.join(os.path.dirname(__file__), "relight", "bin", "relight"), sys.argv)
