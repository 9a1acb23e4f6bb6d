"""Get a Dask client, and run tasks on it with retry and progress."""
