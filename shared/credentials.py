"""Entra ID credential factory."""

import os
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from azure.core.credentials import TokenCredential


@cache
def get_credential(client_id: str | None) -> TokenCredential:
    """Return the managed identity credential for `client_id` on Azure, or the `az login` credential
    elsewhere.
    """
    from azure.identity import AzureCliCredential, ManagedIdentityCredential

    if os.environ.get("IDENTITY_ENDPOINT"):
        return ManagedIdentityCredential(client_id=client_id)
    return AzureCliCredential()
