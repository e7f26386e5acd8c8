"""The intermediate representation: SSA over machine types, with guards and frame states."""
