"""Stage 1: the bytes of a file, or a frame, become a table of raw rows, or plain baskets."""
