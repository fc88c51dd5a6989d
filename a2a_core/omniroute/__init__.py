"""OmniRoute's private dialect, which it also calls v0.3."""
