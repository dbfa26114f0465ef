"""What a CRNN's layers compute, arranged for a CPU: in fewer passes over memory, and keeping less of it."""
