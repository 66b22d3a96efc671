"""Telling a table's header and rows from the titles, notes and totals around them.

`header` finds where the table starts. `screen` then checks the rows below it, batch by batch:
`suspects` picks the few doubtful rows, and the rules in `repeated_headers`, `total_rows` and
`notes` compare each with a `sample` of ordinary rows. `left_out` tells the user what was found.
"""
