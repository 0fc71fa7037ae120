"""Grants, guards, and the law that a child is never wider than its parent."""
