"""Where task data live: the user's Design-Bench folder, downloads, and arrays that are built once."""

from mbolab.bench.data.cache import arrays_built_once, built_once, cache_folder
from mbolab.bench.data.files import DataFile, Derived, array_of, list_zip, member_of
from mbolab.bench.data.retrieval import Progress, fetch_files, load_files

__all__ = [
    "DataFile",
    "Derived",
    "Progress",
    "array_of",
    "arrays_built_once",
    "built_once",
    "cache_folder",
    "fetch_files",
    "list_zip",
    "load_files",
    "member_of",
]
