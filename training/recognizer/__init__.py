"""Training of the compact recognizer. Not deployed."""
