"""The second stage: acts and operators' messages change the requests. It makes no call."""
