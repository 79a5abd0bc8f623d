# Any torch module: model.factory=FILE.py:FUNCTION names a function that builds it.
kind: torch
factory: null
context_len: 2048
