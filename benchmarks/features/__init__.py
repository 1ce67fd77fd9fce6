"""The rows of `table.py`. Each module here may list `FEATURES`."""
