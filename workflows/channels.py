"""Returns by SMS, WhatsApp, Slack and Chatwoot. Each channel works once its variables are set."""

from onlyif import Chatwoot, Slack, Twilio
from workflows.returns import returns

# The sample shop's customers, by phone number, Slack user id or Chatwoot identifier. Add your own to try it.
CUSTOMERS = {"+15555550101": "c1", "+15555550102": "c2", "U00000001": "c1", "U00000002": "c2", "c1": "c1"}


def customer_of(sender: str) -> dict[str, str | None]:
    return {"customer": CUSTOMERS.get(sender)}


twilio = Twilio(returns, trusted=customer_of)
slack = Slack(returns, trusted=customer_of)
chatwoot = Chatwoot(returns, trusted=customer_of)
