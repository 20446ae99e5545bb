"""The hardware for each kind of layer, and the forks, buffers and converters between layers."""
