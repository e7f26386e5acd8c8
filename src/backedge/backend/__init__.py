"""From SSA to machine code: reference counts, LLVM text, linking, and CPython's layouts."""
