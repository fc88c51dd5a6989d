"""Python types as JSON. A type is compiled once, to a plan that reads, writes and describes it."""
