"""What a person is told about an input: how it was read, and which rows were bad."""
