"""`regress`: verify a matrix of designs, on local processes or a Dask cluster."""
