"""The functions behind the everyday commands."""
