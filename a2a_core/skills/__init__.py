"""Skills: their registry, their context, what they hand over, and how each kind is called."""
