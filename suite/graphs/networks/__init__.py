"""The public classes and functions. Each hands its plain data to the floors below."""
