"""Reads and writes a profile's `.npz` file."""

from pathlib import Path

from pond_keras.adaptation import Profile, SourceStatistics
from pond_keras.adaptation.file_schema import PROFILE
from pond_keras.data.schema import Schema
from pond_keras.saving.records import read_profile
from pond_keras.utils.files import FilePath, check_writable, writing
from pond_keras.utils.records import is_non_record_archive, pack_record

_MAX_PROFILE_BYTES = 2**26


def write_profile_file(path: FilePath, profile: Profile, overwrite: bool) -> None:
    """Writes an adapted profile atomically. It never replaces an archive of other content."""
    if is_non_record_archive(path):
        raise FileExistsError(f"{path} holds data that is not a profile. Choose another path.")
    check_writable(path, overwrite, ".npz")
    if not profile.is_adapted:
        raise ValueError("This model is not adapted, so it has no profile. Call adapt first.")
    with writing(path, overwrite) as temporary_path:
        temporary_path.write_bytes(pack_record(PROFILE, profile))


def read_profile_file(path: FilePath, schema: Schema, statistics: SourceStatistics) -> Profile:
    """Returns the profile in a file. Raises `ValueError` if it is damaged or another model's."""
    if (size := Path(path).stat().st_size) > _MAX_PROFILE_BYTES:
        raise ValueError(
            f"Can't open the profile {path}. It is too large to be one: {size} bytes, where the "
            f"limit is {_MAX_PROFILE_BYTES}."
        )
    try:
        return read_profile(Path(path).read_bytes(), schema, statistics)
    except ValueError as error:
        raise ValueError(f"Can't open the profile {path}. {error}") from error
