"""Returns by SMS, WhatsApp and Slack. Each channel works once its variables are set."""

from onlyif import Slack, Twilio
from workflows.returns import returns

# The sample shop's customers, by phone number or Slack user id. Put your own here to try it.
CUSTOMERS = {"+15555550101": "c1", "+15555550102": "c2", "U00000001": "c1", "U00000002": "c2"}


def customer_of(sender: str) -> dict[str, str | None]:
    return {"customer": CUSTOMERS.get(sender)}


twilio = Twilio(returns, trusted=customer_of)
slack = Slack(returns, trusted=customer_of)
