"""The jobs. Each function is one side of one row, and runs in a process of its own."""
