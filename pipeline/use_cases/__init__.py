"""Operations that users request through any entry point."""
