"""The least work that a function of two arguments can do, so that the call is what is timed."""


def run(a, b):
    return a + b
