"""Each site's rows with their labels and groups, split for training and judging."""
