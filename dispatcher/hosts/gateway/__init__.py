"""Relays another program's model calls under one ledger. `session.py` puts the parts together."""
