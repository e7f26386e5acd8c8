"""From a Python function to SSA: its source, a normal form, and Python's and NumPy's rules."""
