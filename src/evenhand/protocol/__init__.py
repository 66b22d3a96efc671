"""What a coordinator and its sites can say to each other."""
