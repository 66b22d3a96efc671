"""What the rows say about a trained model."""
