"""A tree and its children, from admission to the final record."""
