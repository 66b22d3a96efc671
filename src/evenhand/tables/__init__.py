"""Reading files and frames, and what each of their cells means.

Start at `reader`. Throughout, a key is the canonical form by which things are matched:
`config.names.name_key` gives a column's, and `cells.categories` a value's.
"""
