"""The command line. Command modules import anything heavy inside their functions, to keep start-up short."""

from memadapters.cli.app import main

__all__ = ["main"]
