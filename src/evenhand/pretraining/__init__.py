"""Learning one shared model, its prior and its pairs from sums over sites, before the rounds."""
