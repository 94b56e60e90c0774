"""One module for each target, named after it."""
