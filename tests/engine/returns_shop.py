"""The sample returns flow, with a fake shop and no model."""

from onlyif import simulate
from workflows.returns import returns


def shop():
    def order(order_id, customer):
        delivered = "2000-01-01" if order_id == "4521" else "2999-01-01"
        return {"id": order_id, "item": "thing", "electronics": order_id == "4522", "delivered_on": delivered}

    return simulate(returns, {"find_order": order, "create_label": {"code": "L"}})
