"""A2A on the wire: the card, 1.0, 0.3 and REST. Only this folder has its names."""
