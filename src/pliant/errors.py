"""What bad input raises. Each message names the file or option, and the cause."""


class PliantError(Exception):
    """Base of every error that pliant raises on purpose.

    Examples
    --------
    >>> try:
    ...     pliant.load("missing.pliant")
    ... except pliant.PliantError as error:
    ...     print(error)
    missing.pliant: cannot read: No such file or directory
    """


class ImageError(PliantError):
    """An image or video cannot be read or used."""


class DatasetError(PliantError):
    """Annotations cannot be found, read or trained on."""


class StorageError(PliantError):
    """A file cannot be written, or a saved file is missing, damaged or too new."""


class OptionError(PliantError, ValueError):
    """An argument has a value that cannot be used."""


class ClusterError(PliantError):
    """A Dask scheduler cannot be reached, or its workers cannot do the work."""
