"""The flat plan that the executor walks, and the binding that runs it."""
