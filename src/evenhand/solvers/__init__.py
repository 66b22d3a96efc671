"""Optimisers. They know no model, loss or mitigation."""
