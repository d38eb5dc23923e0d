"""Each email leaves once."""
