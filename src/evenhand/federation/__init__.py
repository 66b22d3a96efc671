"""The round loop, the site's host, the local runner and secure sums."""
