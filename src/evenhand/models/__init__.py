"""What a model is: its terms, parameters, penalties and loss."""
