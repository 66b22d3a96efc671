"""Public data sets, partitions and the published experiments."""
