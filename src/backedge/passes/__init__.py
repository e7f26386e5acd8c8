"""The optimizer: one module a pass, ordered by the table in `pipeline`."""
