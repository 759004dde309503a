"""What is stored about a session, and how it is read back."""
