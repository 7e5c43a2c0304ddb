"""The user's own recordings: the files of loggers and labelling tools in, windows out."""

from pond_keras.datasets.recordings.inspection import DomainSummary, Inspection, inspect_recordings
from pond_keras.datasets.recordings.reader import files_by_domain, read_recordings
from pond_keras.datasets.recordings.report import RecordedWindows, RecordingError, Report

__all__ = [
    "DomainSummary",
    "Inspection",
    "RecordedWindows",
    "RecordingError",
    "Report",
    "files_by_domain",
    "inspect_recordings",
    "read_recordings",
]
