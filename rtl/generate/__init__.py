"""From a `Network` to an RTL folder: folding, sizing, memory images and wiring."""
