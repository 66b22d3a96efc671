"""The training methods: one file each, with its coordinator's steps and its sites' steps."""

from evenhand.methods.traits import METHODS, check_honoured, mitigation_of, refusal

__all__ = ["METHODS", "check_honoured", "mitigation_of", "refusal"]
