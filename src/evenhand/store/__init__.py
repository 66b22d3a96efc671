"""The run folder and model export."""
