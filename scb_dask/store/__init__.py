"""The zarr feature store. Nothing outside this package knows its layout."""
