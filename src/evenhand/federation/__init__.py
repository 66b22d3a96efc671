"""The protocol of a run: the coordinator's loop, the sites' host and the local runner."""
