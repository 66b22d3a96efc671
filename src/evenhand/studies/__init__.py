"""Questions that take many trainings: which method, and what a tolerance costs."""
