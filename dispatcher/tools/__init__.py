"""The tools that a child may be given, and the gate that every call passes."""
