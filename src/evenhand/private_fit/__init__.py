"""One shared model from noisy sums, for a run with `[privacy] epsilon`, and each site's use of it.

`agreement` and `descent` are the coordinator's side. `sums` is all that a site computes from its
rows for others, and so holds every bound on what one person adds.
"""
