"""One file per operator, with its schema, its fake kernel, its derivatives and its public function.

Derivatives are again operators from here, so these files import one another, as modules.
"""
