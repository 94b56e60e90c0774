"""One module for each family of operators: checks, shapes, lowering and kernel footprints."""
