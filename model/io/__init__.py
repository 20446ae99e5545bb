"""Users' files: data, settings and stored networks."""
