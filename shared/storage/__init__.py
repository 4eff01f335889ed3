"""Blob and queue storage, on Azure and in a local directory."""
