"""What every layer uses: errors, limits, cancellation, the clock, threads and the agent file."""
