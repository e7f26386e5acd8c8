"""Random loop programs, compared in CPython, in the IR interpreter and as machine code.

grammar.py says what a program may hold, generate.py makes one, compare.py runs it every way,
worker.py keeps a crash or a hang from ending the search, and shrink.py makes a failure small.
"""
