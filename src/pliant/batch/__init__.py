"""Detection over files, folders and videos, and the files that it leaves."""

from pliant.batch.running import Summary, detect_batch
from pliant.batch.searching import Result
from pliant.batch.streaming import detect_files

__all__ = ["Result", "Summary", "detect_batch", "detect_files"]
