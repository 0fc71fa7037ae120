"""The steps that judge accesses by rules, for the checks that take rules."""
