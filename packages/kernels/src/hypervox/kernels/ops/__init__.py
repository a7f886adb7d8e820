"""The operators, each with its schema, its fake kernel, its derivatives and its public function.

Operators that are one another's derivatives share a file.
"""
