"""What a mailing is made of, apart from any one send of it."""
