"""One module per command, each with `main(options) -> int`, imported on demand."""
