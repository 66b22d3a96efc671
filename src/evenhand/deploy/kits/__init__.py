"""The folder that each participant holds, and how it is made."""
