"""Opens inputs, and answers the questions that need more than one SQL file."""
