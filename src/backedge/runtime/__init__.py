"""Run cold code in CPython, compile what is hot, and hand over between the two."""
