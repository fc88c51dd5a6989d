"""Results that are saved with a task by name, so that no later run repeats them."""
