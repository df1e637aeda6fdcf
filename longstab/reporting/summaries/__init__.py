"""The summaries of results that hold no fits. A module has the name of its kind, and `describe(result, audience)`."""
