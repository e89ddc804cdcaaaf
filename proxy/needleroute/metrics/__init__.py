"""What was decided, how fast, and what it saved."""
