"""Model calls. These names are what an application needs to add a provider."""

from onlyif.flow.calls import Usage
from onlyif.model.failures import ProviderError, of_status
from onlyif.model.providers import Message, Picture, Provider, Reply, Request, Text, add_provider

__all__ = [
    "Message",
    "Picture",
    "Provider",
    "ProviderError",
    "Reply",
    "Request",
    "Text",
    "Usage",
    "add_provider",
    "of_status",
]
