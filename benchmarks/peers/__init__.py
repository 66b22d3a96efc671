"""Other tools, each a script: `python -m benchmarks.peers.NAME FOLDER`.

They import nothing of Evenhand, so their whole-process cost is their own.
"""
