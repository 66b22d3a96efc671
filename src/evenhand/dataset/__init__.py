"""Each site's rows with their labels and groups, split for training and judging.

Start at `prepare`, which makes the `holdings` that every later step works from.
"""
