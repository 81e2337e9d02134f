# Where LAPACK comes from.
