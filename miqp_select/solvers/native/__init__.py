"""Our own branch and bound."""
