"""Worker processes cannot import a package's __main__, so the command is in its own module."""

from training.recognizer.command import main

main()
