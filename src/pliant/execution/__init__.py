"""Where work runs, on threads or a Dask cluster, and how it reports its progress."""
