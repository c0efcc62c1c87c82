"""The last stage: from steps to text in the customer's language, with the answers to their questions."""
