"""The columns that the sites agree on, and how their cells become numbers.

`agreement` is the coordinator's side of agreeing and `summaries` the sites' side. The result is an
`Encoding`, in `features`.
"""
