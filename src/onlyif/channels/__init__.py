"""Messaging services through which customers reach a conversation.

A message comes in by `webhooks`, waits in its sender's `inbox`, and is given to the conversation by
`receiving`. Replies leave by `sending`. All that is particular to a service is behind `seam.Service`.
"""

from onlyif.channels.channel import Channel
from onlyif.channels.chatwoot import Chatwoot
from onlyif.channels.seam import File, Holder, Incoming, NotSent, Recipient, Webhook
from onlyif.channels.slack import Slack
from onlyif.channels.twilio import Twilio

__all__ = [
    "Channel",
    "Chatwoot",
    "File",
    "Holder",
    "Incoming",
    "NotSent",
    "Recipient",
    "Slack",
    "Twilio",
    "Webhook",
]
