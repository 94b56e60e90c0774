"""Running models: `Interpreter` and the faces that imitate other runtimes."""
