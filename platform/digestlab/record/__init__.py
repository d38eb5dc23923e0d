"""What was mailed to whom, and what came of it."""
