"""Hosts that run the pipeline without Azure: embedded workers, or Azurite and an emulator."""
