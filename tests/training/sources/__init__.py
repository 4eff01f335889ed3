"""Generated training documents. Each module defines `generate_documents()`."""
