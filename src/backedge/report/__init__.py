"""What the compiler did with a function, in words for the person who wrote it."""
