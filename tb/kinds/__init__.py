"""What the bench knows of each kind of layer, one to a file."""
