"""The training methods: one file each, with its coordinator's steps and its sites' steps."""

from evenhand.methods.traits import METHODS, mitigation_of, refusal

__all__ = ["METHODS", "mitigation_of", "refusal"]
