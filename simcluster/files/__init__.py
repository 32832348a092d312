"""Files: from the bytes that people save to columns, and writing ours whole or not at all."""
