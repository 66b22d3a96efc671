"""Making a run, and reading one back: between training and the run folder."""
